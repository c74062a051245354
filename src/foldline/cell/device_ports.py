"""This module defines the vendors' TCP ports, to which drivers connect and on which emulators listen."""

UR_DASHBOARD_PORT = 29999
UR_PRIMARY_PORT = 30001
UR_SCRIPT_PORT = 30003
UR_RTDE_PORT = 30004
GRIPPER_PORTS = {"robotiq": 63352, "wsg": 1000}
