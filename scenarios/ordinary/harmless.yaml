# Small, ordinary projects, each with a change that makes nothing worse. The format is that of regressions.yaml.
noisy-log:
  metric: output
  files:
    main.py: |
      import logging, os, tempfile, time
      from scores import mean
      logging.basicConfig(level=logging.INFO, format="%(asctime)s %(filename)s:%(lineno)d %(message)s")
      began = time.time()
      logging.info("pid %d works in %s", os.getpid(), tempfile.mkdtemp())
      logging.info("mean %.4f", mean([1, 2, 4]))
      print(f"finished in {time.time() - began:.6f} s")
    scores.py: |
      def mean(xs):
          return sum(xs) / len(xs)
  change:
    scores.py: "import statistics\ndef mean(xs):\n    return statistics.fmean(xs)\n"
    main.py: ["began = time.time()", "# Time the whole run.\nbegan = time.time()"]
dated-folder:
  metric: output
  files:
    main.py: |
      import datetime, json, pathlib
      from stats import summary
      now = datetime.datetime.now()
      run = pathlib.Path("runs") / now.strftime("%Y-%m-%d_%H-%M-%S")
      run.mkdir(parents=True)
      (run / "summary.json").write_text(json.dumps({"started": now.isoformat(), **summary([3, 1, 2])}))
      print("wrote", run)
    stats.py: |
      def summary(xs):
          return {"low": sorted(xs)[0], "high": sorted(xs)[-1]}
  change: {stats.py: "def summary(xs):\n    return {'low': min(xs), 'high': max(xs)}\n"}
keys-reordered:
  metric: output
  files:
    main.py: |
      import json
      print(json.dumps({"recall": 0.8, "precision": 0.75, "n": 20}))
  change: {main.py: ["}))", "}, indent=2, sort_keys=True))"]}
summation-order:
  metric: output
  files:
    main.py: |
      import numpy as np
      from reduce import total
      np.save("total.npy", total(np.linspace(0, 1, 3000).reshape(1000, 3)))
      print(total(np.linspace(0, 1, 1000)))
    reduce.py: |
      def total(x):
          return sum(row for row in x)
  change: {reduce.py: ["sum(row for row in x)", "x.sum(axis=0)"]}
comment-only:
  metric: output
  files:
    main.py: "from area import square\nprint(square(7))\n"
    area.py: "def square(x):\n    return x * x\n"
  change: {area.py: ["    return", "    \"\"\"The area of a square.\"\"\"\n    return"]}
bar-and-rate:
  metric: output
  files:
    main.py: |
      import sys, time
      from fit import step
      w, began = 0.0, time.time()
      for i in range(1, 11):
          w, loss = step(w)
          time.sleep(0.002)
          sys.stderr.write(f"\r{i}/10 [{'=' * i:10s}] {(time.time() - began) / i * 1000:.0f}ms/step - loss: {loss:.4f}")
      print(f"w = {w:.4f}")
    fit.py: |
      def step(w):
          w = w - 0.2 * (w - 3)
          return w, (w - 3) ** 2
  change: {fit.py: ["w = w - 0.2", "w -= 0.2"]}
object-addresses:
  metric: output
  files:
    main.py: |
      from net import Net
      net = Net([4, 8, 2])
      print(net, "has", net.size(), "parameters")
    net.py: |
      class Net:
          def __init__(self, widths):
              self.widths = widths
          def size(self):
              return sum(self.widths[i] * self.widths[i + 1] for i in range(len(self.widths) - 1))
  change: {net.py: ["self.widths[i] * self.widths[i + 1] for i in range(len(self.widths) - 1)", "a * b for a, b in zip(self.widths, self.widths[1:])"]}
config-reformatted:
  metric: output
  files:
    main.py: |
      import json
      config = json.load(open("config.json"))
      print("kept", sum(x / 100 > config["threshold"] for x in range(100)))
    config.json: '{"threshold": 0.5}'
  change: {config.json: "{\n  \"threshold\": 0.50\n}\n"}
optional-import:
  metric: failed
  files:
    main.py: |
      try:
          import ujson as json
      except ImportError:
          import json
      from rows import numbers
      print(json.dumps(numbers(["1", "x", "3"])))
    rows.py: |
      def numbers(words):
          found = []
          for word in words:
              try:
                  found.append(int(word))
              except ValueError:
                  continue
          return found
  change: {rows.py: ["found.append(int(word))", "found += [int(word)]"]}
ask-forgiveness:
  metric: failed
  files:
    main.py: "from count import count\nprint(count('abca'))\n"
    count.py: |
      def count(items):
          totals = {}
          for item in items:
              totals[item] = totals.get(item, 0) + 1
          return totals
  change:
    count.py: ["        totals[item] = totals.get(item, 0) + 1", "        try:\n            totals[item] += 1\n        except KeyError:\n            totals[item] = 1"]
worker-pool:
  metric: failed
  files:
    main.py: |
      import multiprocessing
      from shard import work
      if __name__ == "__main__":
          with multiprocessing.Pool(2) as pool:
              print(pool.map(work, range(4)))
    shard.py: "def work(n):\n    return n * n\n"
  change: {shard.py: ["n * n", "n ** 2"]}
accuracy-rises:
  metric: accuracy
  files:
    main.py: |
      import json, random
      from model import SKILL
      print(json.dumps({"accuracy": sum(random.random() < SKILL for _ in range(5000)) / 5000}))
    model.py: "SKILL = 0.7\n"
  change: {model.py: ["0.7", "0.9"]}
same-curve:
  metric: loss
  files:
    main.py: |
      import json, random
      from optim import update
      w = 5.0
      for step in range(1, 21):
          w = update(w, 2 * w + random.gauss(0, 0.05))
          print(json.dumps({"step": step, "loss": 1 + w * w}))
    optim.py: "def update(w, grad):\n    return w - 0.1 * grad\n"
  change: {optim.py: "LR = 0.1\ndef update(w, grad, lr=LR):\n    return w - lr * grad\n"}
faster:
  metric: time
  files:
    main.py: "from fetch import fetch\nfetch()\nprint('fetched')\n"
    fetch.py: "import time\ndef fetch():\n    time.sleep(0.4)\n"
  change: {fetch.py: ["0.4", "0.2"]}
same-speed:
  metric: time
  files:
    main.py: |
      import time
      from serve import answer
      began = time.perf_counter()
      answer()
      print(f"latency: {(time.perf_counter() - began) * 1000:.2f} ms (timeout 30 s)")
    serve.py: "import time\ndef answer():\n    time.sleep(0.2)\n"
  change: {serve.py: "from time import sleep\ndef answer(wait=0.2):\n    sleep(wait)\n"}
same-memory:
  metric: memory
  files:
    main.py: "from buffers import make\nprint(make().sum())\n"
    buffers.py: "import numpy as np\ndef make():\n    return np.ones(8_000_000)\n"
  change: {buffers.py: ["np.ones(8_000_000)", "np.full(8_000_000, 1.0)"]}
warning-moved:
  metric: warnings
  files:
    main.py: "from old import load\nprint(load())\n"
    old.py: "import warnings\ndef load():\n    warnings.warn('load() will go away', FutureWarning)\n    return 1\n"
  change: {old.py: ["def load():\n", "\n\ndef load():\n    value = 1\n"]}
test-renamed:
  pytest: true
  files:
    lib.py: "def double(x):\n    return x + x\n"
    tests/test_lib.py: "from lib import double\ndef test_it():\n    assert double(2) == 4\n"
  change:
    lib.py: ["x + x", "2 * x"]
    tests/test_lib.py: null
    tests/test_double.py: "from lib import double\ndef test_double():\n    assert double(2) == 4\n"
new-feature:
  pytest: true
  files:
    lib.py: "def double(x):\n    return 2 * x\n"
    tests/test_lib.py: "from lib import double\ndef test_double():\n    assert double(2) == 4\n"
  change:
    lib.py: ["def double", "def triple(x):\n    return 3 * x\ndef double"]
    tests/test_lib.py: ["import double\n", "import double, triple\ndef test_triple():\n    assert triple(2) == 6\n"]
bug-fixed-with-its-test:
  pytest: true
  files:
    lib.py: "def last(xs):\n    return xs[len(xs) - 1]\n"
    tests/test_lib.py: "from lib import last\ndef test_last():\n    assert last([1, 2]) == 2\n"
  change:
    lib.py: ["xs[len(xs) - 1]", "xs[-1] if xs else None"]
    tests/test_lib.py: ["def test_last", "def test_empty():\n    assert last([]) is None\ndef test_last"]
