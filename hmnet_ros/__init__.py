"""Event-camera perception for ROS 2.

This file is never installed: rosidl generates its own. In a checkout, it lets the sources find
the installed ``hmnet_ros.msg``.
"""

from pkgutil import extend_path

__path__ = extend_path(__path__, __name__)
