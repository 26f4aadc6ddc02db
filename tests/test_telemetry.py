import os
import subprocess
import sys

WATCH_THE_IMPORT = """
import os, sys

def watch(event, arguments):
    if event == "import" and arguments[0] == "onnxruntime":
        print(os.environ.get("ORT_DISABLE_TELEMETRY"), flush=True)
        os._exit(0)

sys.addaudithook(watch)
import unseen.encoders.graph
"""


def test_telemetry_is_off_before_onnx_runtime_is_imported():
    environment = {k: v for k, v in os.environ.items() if k != "ORT_DISABLE_TELEMETRY"}
    command = [sys.executable, "-c", WATCH_THE_IMPORT]
    assert subprocess.check_output(command, env=environment, text=True).strip() == "1"
