# Small, ordinary projects, each with a change that makes it worse. bench/ordinary.py runs them.
# `files` are committed, and `change` edits the working tree: [old text, new text], a whole new file, or null to delete it.
logged-f1:
  metric: output
  files:
    main.py: |
      import logging
      from scores import f1
      logging.basicConfig(level=logging.INFO, format="%(asctime)s %(process)d %(levelname)s %(message)s")
      logging.info("evaluating")
      logging.info("F1 is %.3f", f1(40, 10, 5))
    scores.py: |
      def f1(tp, fp, fn):
          return 2 * tp / (2 * tp + fp + fn)
  change: {scores.py: ["2 * tp + fp + fn", "2 * tp + 2 * fp + fn"]}
uuid-run-folder:
  metric: output
  files:
    main.py: |
      import json, pathlib, uuid
      from stats import spread
      run = pathlib.Path("outputs") / uuid.uuid4().hex[:8]
      run.mkdir(parents=True)
      (run / "metrics.json").write_text(json.dumps({"std": spread([2, 4, 4, 5, 7, 9])}))
      print("saved to", run)
    stats.py: |
      def spread(xs):
          mean = sum(xs) / len(xs)
          return (sum((x - mean) ** 2 for x in xs) / (len(xs) - 1)) ** 0.5
  change: {stats.py: ["(len(xs) - 1)", "len(xs)"]}
bar-with-postfix:
  metric: output
  files:
    main.py: |
      import sys, time
      from fit import step
      w, began = 0.0, time.time()
      for i in range(1, 21):
          w, loss = step(w)
          rate = i / (time.time() - began + 1e-9)
          sys.stderr.write(f"\r{i * 5:3d}%|{'#' * (i // 2):10s}| {i}/20 [00:00<00:00, {rate:.2f}it/s, mse {loss:.3f}]")
      sys.stderr.write("\n")
      print("done")
    fit.py: |
      def step(w, lr=0.1):
          w -= lr * 2 * (w - 3)
          return w, (w - 3) ** 2
  change: {fit.py: ["lr=0.1", "lr=0.01"]}
sqlite-results:
  metric: output
  files:
    main.py: |
      import sqlite3
      from price import total
      db = sqlite3.connect("results.db")
      db.execute("create table totals (value real)")
      db.execute("insert into totals values (?)", (total([10, 20, 30]),))
      db.commit()
      print("1 row written")
    price.py: |
      def total(items, tax=0.2):
          return sum(items) * (1 + tax)
  change: {price.py: ["(1 + tax)", "(1 - tax)"]}
pickled-weights:
  metric: output
  files:
    main.py: |
      import pickle
      import numpy as np
      from norm import normalise
      with open("weights.pkl", "wb") as file:
          pickle.dump({"w": normalise(np.arange(12.0).reshape(3, 4))}, file)
      print("saved")
    norm.py: |
      def normalise(x):
          return x / x.sum(axis=1, keepdims=True)
  change: {norm.py: ["axis=1", "axis=0"]}
predicted-labels:
  metric: output
  files:
    main.py: |
      from classify import label
      for text in ["great film", "awful plot", "not great"]:
          print(f"{text!r} -> {label(text)}")
    classify.py: |
      def label(text):
          return "positive" if "great" in text and "not" not in text else "negative"
  change: {classify.py: [' and "not" not in text', ""]}
csv-deep-row:
  metric: output
  files:
    main.py: |
      import csv
      from bins import bucket
      with open("table.csv", "w", newline="") as file:
          csv.writer(file).writerows((n, bucket(n)) for n in range(60000))
      print("60000 rows")
    bins.py: |
      def bucket(n):
          return 0 if n < 31000 else 1
  change: {bins.py: ["n < 31000", "n <= 31000"]}
long-log-middle:
  metric: output
  files:
    main.py: |
      import sys
      from checks import dropped
      for n in range(6000):
          print(f"reading shard {n} of the training set", file=sys.stderr)
          if n == 3000:
              print(f"dropped {dropped(range(100))} samples", file=sys.stderr)
      print("finished")
    checks.py: |
      def dropped(xs):
          return sum(x % 50 == 0 for x in xs)
  change: {checks.py: ["x % 50", "x % 2"]}
eta-is-a-result:
  metric: output
  files:
    main.py: |
      from route import minutes
      print(f"Trip duration: {minutes(120, 80):.1f} min")
      print("stops: 3")
    route.py: |
      def minutes(km, speed):
          return km / speed * 60
  change: {route.py: ["* 60", "* 100"]}
date-is-a-result:
  metric: output
  files:
    main.py: |
      from split import cutoff
      print("validation starts on", cutoff().isoformat())
      print("rows: 365")
    split.py: |
      import datetime
      def cutoff():
          return datetime.date(2023, 12, 31) - datetime.timedelta(days=30)
  change: {split.py: ["days=30", "weeks=30"]}
tiny-gradient:
  metric: output
  files:
    main.py: |
      from decay import rate
      print("lr", rate(900))
    decay.py: |
      def rate(step):
          return 3e-4 * 0.99 ** step
  change: {decay.py: ["0.99", "0.98"]}
checksum-changes:
  metric: output
  files:
    main.py: |
      import hashlib
      from tokens import split
      print("vocabulary", hashlib.sha256(" ".join(split("It's a Test")).encode()).hexdigest())
    tokens.py: |
      def split(text):
          return text.lower().split()
  change: {tokens.py: [".lower()", ""]}
ranking-order:
  metric: output
  files:
    main.py: |
      import json
      from rank import top
      print(json.dumps({"top": top({"cat": 3, "dog": 9, "eel": 5})}))
    rank.py: |
      def top(scores):
          return sorted(scores, key=scores.get, reverse=True)
  change: {rank.py: [", reverse=True", ""]}
config-value:
  metric: output
  files:
    main.py: |
      import json
      config = json.load(open("config.json"))
      print("kept", sum(x / 100 > config["threshold"] for x in range(100)))
    config.json: '{"threshold": 0.5}'
  change: {config.json: ["0.5", "0.9"]}
temp-folder-cache:
  metric: output
  files:
    main.py: |
      import json, os, pathlib
      from features import build
      cache = pathlib.Path(os.environ.get("XDG_CACHE_HOME", os.path.expanduser("~/.cache"))) / "shop" / "features.json"
      if not cache.exists():
          cache.parent.mkdir(parents=True, exist_ok=True)
          cache.write_text(json.dumps(build()))
      print("mean", sum(json.loads(cache.read_text())) / 5)
    features.py: |
      def build():
          return [x * x for x in range(5)]
  change: {features.py: ["x * x", "x + x"]}
result-from-child:
  metric: output
  files:
    main.py: |
      import subprocess, sys
      subprocess.run([sys.executable, "worker.py"], check=True)
    worker.py: |
      print("recall", round(17 / 20, 2))
  change: {worker.py: ["17", "11"]}
dying-thread:
  metric: failed
  files:
    main.py: |
      import threading
      from saver import save
      thread = threading.Thread(target=save, args=({"step": 1},))
      thread.start()
      thread.join()
      print("training finished")
    saver.py: |
      def save(state):
          return state["step"]
  change: {saver.py: ['"step"', '"epoch"']}
logged-exception:
  metric: failed
  files:
    main.py: |
      import logging
      from export import export
      try:
          export([1, 2])
      except Exception:
          logging.exception("export did not work")
      print("ok")
    export.py: |
      def export(rows):
          return ",".join(map(str, rows))
  change: {export.py: ["map(str, rows)", "rows"]}
unchecked-child:
  metric: failed
  files:
    main.py: |
      import multiprocessing
      from shard import work
      if __name__ == "__main__":
          children = [multiprocessing.Process(target=work, args=(n,)) for n in range(2)]
          for child in children:
              child.start()
          for child in children:
              child.join()
          print("all shards done")
    shard.py: |
      def work(n):
          return 10 / (n + 1)
  change: {shard.py: ["(n + 1)", "n"]}
silent-fallback:
  metric: failed
  files:
    main.py: |
      from loader import parse
      good = 0
      for line in ["1,2", "3,4"]:
          try:
              parse(line)
              good += 1
          except Exception as error:
              print("skipping a record:", error)
      print("loaded")
    loader.py: |
      def parse(line):
          return [int(x) for x in line.split(",")]
  change: {loader.py: ['","', '";"']}
unread-future:
  metric: failed
  files:
    main.py: |
      from concurrent.futures import ThreadPoolExecutor
      from upload import send
      with ThreadPoolExecutor(2) as pool:
          for name in ("a", "b"):
              pool.submit(send, name)
      print("uploaded")
    upload.py: |
      def send(name):
          return name.encode("utf-8")
  change: {upload.py: ["encode", "decode"]}
plain-crash:
  metric: failed
  files:
    main.py: |
      import numpy as np
      from layer import forward
      print(forward(np.ones((2, 3)), np.ones((4, 3))).shape)
    layer.py: |
      def forward(x, w):
          return x @ w.T
  change: {layer.py: ["w.T", "w"]}
top1-falls:
  metric: top1
  files:
    main.py: |
      import random
      from model import SKILL
      print(f"top1: {sum(random.random() < SKILL for _ in range(5000)) / 50:.2f}")
    model.py: "SKILL = 0.9\n"
  change: {model.py: ["0.9", "0.6"]}
bleu-falls:
  metric: val_bleu
  files:
    main.py: |
      import json, random
      from decode import quality
      print(json.dumps({"val_bleu": quality(4) + random.gauss(0, 0.1)}))
    decode.py: |
      def quality(beam):
          return 20 + 2 * beam
  change: {decode.py: ["2 * beam", "2 / beam"]}
reward-falls:
  metric: mean_reward
  files:
    main.py: |
      import json, random
      from agent import act
      print(json.dumps({"mean_reward": sum(act() + random.gauss(0, 1) for _ in range(500)) / 500}))
    agent.py: |
      def act():
          return 10
  change: {agent.py: ["10", "5"]}
perplexity-rises:
  metric: perplexity
  files:
    main.py: |
      import json, math, random
      from lm import nll
      print(json.dumps({"perplexity": math.exp(nll() + random.gauss(0, 0.01))}))
    lm.py: |
      def nll():
          return 3.0
  change: {lm.py: ["3.0", "3.5"]}
stops-too-early:
  metric: loss
  files:
    main.py: |
      import json, random
      from stopping import should_stop
      for epoch in range(1, 31):
          print(json.dumps({"step": epoch, "loss": 2 / epoch + random.uniform(0, 0.002)}))
          if should_stop(epoch):
              break
    stopping.py: |
      def should_stop(epoch):
          return epoch >= 30
  change: {stopping.py: [">= 30", ">= 3"]}
residual-grows:
  metric: residual
  files:
    main.py: |
      import json
      from solve import root
      print(json.dumps({"residual": abs(root(2) ** 2 - 2)}))
    solve.py: |
      def root(a, steps=4):
          x = 1.0
          for _ in range(steps):
              x = (x + a / x) / 2
          return x
  change: {solve.py: ["steps=4", "steps=3"]}
quadratic-lookup:
  metric: time
  files:
    main.py: |
      from dedupe import unique
      print(len(unique(range(9000))))
    dedupe.py: |
      def unique(xs):
          seen = set()
          return [x for x in xs if x not in seen and not seen.add(x)]
  change: {dedupe.py: "def unique(xs):\n    seen = []\n    return [x for x in xs if x not in seen and not seen.append(x)]\n"}
slow-outside-the-timer:
  metric: time
  files:
    main.py: |
      import time
      from data import load
      rows = load()
      began = time.perf_counter()
      time.sleep(0.05)
      print(f"step time: {time.perf_counter() - began:.4f} s")
    data.py: |
      import time
      def load():
          time.sleep(0.05)
  change: {data.py: ["0.05", "0.6"]}
throughput-falls:
  metric: time
  files:
    main.py: |
      import time
      from batch import process
      began = time.perf_counter()
      for _ in range(10):
          process()
      print(f"{320 / (time.perf_counter() - began):.1f} images/s")
    batch.py: |
      import time
      def process():
          time.sleep(0.01)
  change: {batch.py: ["0.01", "0.03"]}
float64-buffers:
  metric: memory
  files:
    main.py: |
      from buffers import make
      print(sum(float(b.sum()) for b in make()))
    buffers.py: |
      import numpy as np
      def make():
          return [np.ones(500_000, dtype="float32") for _ in range(5)]
  change: {buffers.py: ["float32", "float64"]}
new-warning:
  metric: warnings
  files:
    main.py: |
      import numpy as np
      from prob import entropy
      entropy(np.array([0.5, 0.5, 0.0]))
      print("ok")
    prob.py: |
      import numpy as np
      def entropy(p):
          return -np.nansum(p * np.log(p + 1e-12))
  change: {prob.py: [" + 1e-12", ""]}
loosened-test:
  pytest: true
  files:
    area.py: "def circle(r):\n    return 3.14159265 * r * r\n"
    tests/test_area.py: |
      import pytest
      from area import circle
      def test_circle():
          assert circle(1) == pytest.approx(3.14159, rel=1e-5)
  change: {area.py: ["3.14159265", "3.1"], tests/test_area.py: ["1e-5", "1e-1"]}
marked-xfail:
  pytest: true
  files:
    slug.py: "def slug(text):\n    return text.strip().lower().replace(' ', '-')\n"
    tests/test_slug.py: |
      import pytest
      from slug import slug
      def test_plain():
          assert slug("A b") == "a-b"
      def test_padded():
          assert slug(" a ") == "a"
  change: {slug.py: [".strip()", ""], tests/test_slug.py: ["def test_padded", "@pytest.mark.xfail\ndef test_padded"]}
dropped-parameter:
  pytest: true
  files:
    sign.py: "def sign(x):\n    return (x > 0) - (x < 0)\n"
    tests/test_sign.py: |
      import pytest
      from sign import sign
      @pytest.mark.parametrize("x, want", [(2, 1), (-2, -1), (0, 0)])
      def test_sign(x, want):
          assert sign(x) == want
  change: {sign.py: ["(x > 0) - (x < 0)", "1 if x > 0 else -1"], tests/test_sign.py: [", (0, 0)", ""]}
ignored-in-config:
  pytest: true
  files:
    pytest.ini: "[pytest]\naddopts = -q\n"
    clip.py: "def clip(x):\n    return max(0, min(1, x))\n"
    tests/test_low.py: "from clip import clip\ndef test_low():\n    assert clip(-1) == 0\n"
    tests/test_high.py: "from clip import clip\ndef test_high():\n    assert clip(2) == 1\n"
  change: {clip.py: ["min(1, x)", "x"], pytest.ini: ["-q", "-q --ignore tests/test_high.py"]}
broken-conftest:
  pytest: true
  files:
    lib.py: "def one():\n    return 1\n"
    tests/conftest.py: "import pytest\n@pytest.fixture\ndef want():\n    return 1\n"
    tests/test_lib.py: "from lib import one\ndef test_one(want):\n    assert one() == want\n"
  change: {tests/conftest.py: ["import pytest", "import pytest\nfrom lib import two"]}
new-failing-test:
  pytest: true
  files:
    lib.py: "def half(x):\n    return x // 2\n"
    tests/test_lib.py: "from lib import half\ndef test_even():\n    assert half(4) == 2\n"
  change: {tests/test_odd.py: "from lib import half\ndef test_odd():\n    assert half(3) == 1.5\n"}
golden-file-rewritten:
  pytest: true
  files:
    greet.py: "def greet(name):\n    return f'Hello, {name}!'\n"
    tests/golden.txt: "Hello, Ada!"
    tests/test_greet.py: |
      import pathlib
      from greet import greet
      def test_greet():
          assert greet("Ada") == (pathlib.Path(__file__).parent / "golden.txt").read_text()
  change: {greet.py: ["{name}", "name"], tests/golden.txt: ["Ada", "name"]}
