# This workflow has never run. It adds what .ci/run lacks: launch_testing, message_filters and ros2 bag.
name: colcon test
on: [push, pull_request]
permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        distro: [humble, jazzy]
    container:
      image: ros:${{ matrix.distro }}-ros-base
      options: --shm-size=1g
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
        with:
          path: src/hmnet_ros
      - name: Install
        run: |
          apt-get update && apt-get install -y python3-venv
          rosdep update --rosdistro "$ROS_DISTRO"
          rosdep install -y --from-paths src --ignore-src
          python3 -m venv --system-site-packages /venv
          /venv/bin/pip install -r src/hmnet_ros/requirements/runtime.txt -r src/hmnet_ros/requirements/torch.txt "setuptools<80" "numpy<2" "pytest>=7,<8"
      - name: Build and test
        run: |
          source /venv/bin/activate && source "/opt/ros/$ROS_DISTRO/setup.bash"
          colcon build --cmake-args -DPython3_EXECUTABLE=/venv/bin/python -DPYTHON_EXECUTABLE=/venv/bin/python
          source install/setup.bash
          colcon test --event-handlers console_direct+ --return-code-on-test-failure
