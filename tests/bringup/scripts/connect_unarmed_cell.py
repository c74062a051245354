"""Connect to the rehearsal station in the file `sys.argv[1]`. The `__main__` guard is omitted on purpose."""

import sys
from pathlib import Path

from foldline.bringup.session import open_session
from foldline.cell.station_config import load_station

print("executed", flush=True)
with open_session(load_station(Path(sys.argv[1]))) as session:
    session.connect_unarmed_cell().check_faults()
