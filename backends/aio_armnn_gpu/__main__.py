"""Lists the OpenCL devices, one on a line, from number 0 on."""

import json

from aio_armnn.errors import BackendError
from aio_armnn_gpu.discovery import describe, devices

try:
    for device in devices():
        print(json.dumps(describe(device)._asdict()))
except BackendError as error:
    raise SystemExit(str(error)) from None
