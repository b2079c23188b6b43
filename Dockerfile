# This image has never been built. docs/vehicle.md says how to run it.
FROM ros:jazzy-ros-base

WORKDIR /ws
COPY . src/hmnet_ros
RUN apt-get update \
    && apt-get install -y --no-install-recommends python3-venv \
    && rosdep update --rosdistro jazzy \
    && rosdep install -y --from-paths src --ignore-src \
    && rm -rf /var/lib/apt/lists/*
RUN python3 -m venv --system-site-packages /venv \
    && /venv/bin/pip install --no-cache-dir -r src/hmnet_ros/requirements/runtime.txt \
        -r src/hmnet_ros/requirements/torch.txt "setuptools<80" "numpy<2"
ENV PATH=/venv/bin:$PATH
RUN . /opt/ros/jazzy/setup.sh && colcon build --cmake-args -DBUILD_TESTING=OFF

ENTRYPOINT ["bash", "-c", "source /ws/install/setup.bash && exec \"$@\"", "--"]
CMD ["ros2", "launch", "hmnet_ros", "detection.launch.py"]
