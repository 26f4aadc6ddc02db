"""The service under load, beside `predict`. `docs/serving.md` has the results.

python benchmarks/serving.py MODEL IMAGES [--seconds 60] [--clients 8]
"""

import argparse
import http.client
import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle, islice
from pathlib import Path

import psutil

from unseen.data.unlabelled import images_in
from unseen.model.folder import open_model

FILES, STRETCHES = 32, 4


def main(folder: str, images: str, seconds: float, clients: int) -> None:
    model, paths = open_model(folder), images_in(images).paths[:FILES]
    rows = model.classify(paths).to_dict("records")
    cases = [(Path(row["path"]).read_bytes(), row) for row in rows]
    command = [sys.executable, "-m", "unseen", "serve", folder, "--port", "0"]
    with psutil.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        port = int(server.stdout.readline().rpartition(":")[2])

        def client(number: int) -> list[bool]:
            connection, agreed = http.client.HTTPConnection("127.0.0.1", port), []
            until = time.monotonic() + seconds / STRETCHES
            for file, row in islice(cycle(cases), number * len(cases) // clients, None):
                if time.monotonic() > until:
                    break
                connection.request("POST", "/predict", file)
                answer = json.load(connection.getresponse())
                agreed.append(
                    all(answer.get(key) == row[key] for key in ("label", "unfamiliar", "refer"))
                    and abs(answer["confidence"] - row["confidence"]) < 1e-4
                )
            return agreed

        # In turns, so that other work on the machine weighs on both alike.
        served, memory, wall, own_wall, own_cpu = [], [], 0.0, 0.0, 0.0
        cpu_at_start = sum(server.cpu_times()[:2])
        try:
            for _ in range(STRETCHES):
                started = time.monotonic()
                with ThreadPoolExecutor(clients) as pool:
                    served += [one for each in pool.map(client, range(clients)) for one in each]
                wall += time.monotonic() - started
                memory.append(round(server.memory_info().rss / 1e6))
                started, cpu = time.monotonic(), time.process_time()
                with tempfile.TemporaryDirectory() as os.environ["UNSEEN_CACHE"]:  # a cold one
                    model.classify(paths)
                own_wall += time.monotonic() - started
                own_cpu += time.process_time() - cpu
            cpu = sum(server.cpu_times()[:2]) - cpu_at_start
        finally:
            server.terminate()
    count = STRETCHES * len(paths)
    print(f"{len(served)} requests, of which {served.count(False)} failed or differed")
    print(f"service: {len(served) / wall:.1f} images a second, {cpu / len(served):.4f} core-s each")
    print(f"predict: {count / own_wall:.1f} images a second, {own_cpu / count:.4f} core-s each")
    print(f"MB after each stretch: {memory}. Exit status {server.returncode}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("images")
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--clients", type=int, default=8)
    main(**vars(parser.parse_args()))
