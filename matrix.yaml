# yaml-language-server: $schema=docs/matrix.schema.json
# The four founding reports. Each has its claims as reported, which need a GPU, and stand-ins that run anywhere.
version: 3

environments:
  cpu-1.12.1: {python: 3.9.13, torch: 1.12.1, packages: [numpy=1.21.5]}
  cpu-2.1.2: {python: 3.9, torch: 2.1.2, packages: [gxx, "numpy<2", "setuptools<70"]}
  cuda-2.5.1: {python: 3.11, torch: 2.5.1, cuda: 12.6, packages: [gxx]}

  # As reported. These are locked on first use, on a machine whose GPU suits them.
  apex-1d77111:
    python: 3.9.13
    torch: 1.12.1
    cuda: 11.3
    packages: [numpy=1.21.5]
    index: https://download.pytorch.org/whl/cu113
    sources:
      apex:
        git: https://github.com/NVIDIA/apex
        commit: 1d7711100bb58dc761a2fad89f30d41239450f58
        modules: [amp_C]
        build:
          image: nvidia/cuda:11.3.1-devel-ubuntu20.04
          args: &apex-extensions [--global-option=--cpp_ext, --global-option=--cuda_ext]
          architectures: [7.0, 7.5, 8.0, 8.6]
  apex-4a8c4ac:
    <<: &september-2019
      python: 3.7
      torch: 1.2.0
      cuda: 10.0
      pip: [torchtext==0.4.0, configargparse, six, tqdm, future, pyyaml]
    sources:
      opennmt: &opennmt {git: https://github.com/OpenNMT/OpenNMT-py, commit: 3adecf45, modules: [onmt]}
      apex: &apex-2019
        git: https://github.com/NVIDIA/apex
        commit: 4a8c4ac088b6f84a10569ee89db3a938b48922b4
        modules: [amp_C]
        build:
          image: nvcr.io/nvidia/cuda:10.0-devel-ubuntu18.04
          args: *apex-extensions
          architectures: [6.0, 7.0, 7.5]
  apex-7fa7492:
    <<: *september-2019
    sources:
      opennmt: *opennmt
      apex: {<<: *apex-2019, commit: 7fa74925e74b6ae186293fbd26a411a09ba4d775}
  # The AMP report names no versions. apex.amp is Python only, so this runs on whatever card is present.
  apex-amp:
    python: 3.11
    torch: 2.5.1
    cuda: 12.6
    packages: [packaging]  # Its setup.py imports this without asking for it.
    sources:
      apex:
        git: https://github.com/NVIDIA/apex
        commit: 24.04.01
        modules: [apex.amp]
  torch-174d01bc:
    <<: &may-2023
      python: 3.10
      cuda: 11.8
      base: &devel nvidia/cuda:11.8.0-cudnn8-devel-ubuntu22.04  # The runtime image lacks CUPTI, which this torch links.
      packages: [gxx=11, cmake<4, ninja, mkl=2023, mkl-include=2023, "numpy<2", pyyaml, typing_extensions, sympy,
                 networkx, jinja2, filelock, fsspec]
      pip: [triton==2.1.0]
    sources:
      torch: &torch-from-source
        git: https://github.com/pytorch/pytorch
        commit: 174d01bc939c7bdf390113c75d5ec2ce84cfa1d2
        modules: [torch._C]
        build:
          image: *devel
          env: {BUILD_TEST: 0}
          architectures: [8.0]
  torch-329bb2a3:
    <<: *may-2023
    sources:
      torch: {<<: *torch-from-source, commit: 329bb2a33e40f4bc76b2e061b180d3234984c91b}

scenarios:
  fusedadam-zero-grad:
    title: FusedAdam learns worse than AdamW
    report: https://github.com/NVIDIA/apex/issues/1503
    script: scenarios/fusedadam_zero_grad.py
    reported:
      python: 3.9.13
      torch: 1.12.1
      cuda: 11.3
      driver: 515.65.01
      os: Ubuntu 22.04.1 LTS (x86_64)
      gpus: [NVIDIA GeForce RTX 3090]
      packages: {numpy: 1.21.5, apex: 1d77111}
      note: The reporter's program is not public. The script keeps its two optimizers and their settings.
    preload: [torch._dynamo]  # Optimizers import it from torch 2.1 on.
    env: {PYTORCH_NVML_BASED_CUDA_CHECK: 1}  # So that importing it does not start CUDA.
    parallel: 4
    params: {steps: 400}
    claims:
      as-reported: &learns-worse
        title: It learns worse with the other optimizer and zero_grad patched out
        metric: value_error
        baseline: {optimizer: adamw, zero_grad: real}
        candidate: {optimizer: apex_fused, zero_grad: noop}
        across: {environment: [apex-1d77111]}
        advice: Call plain zero_grad(). With the no-op, gradients pile up, because step() never clears them.
        expect: reproduced
      learns-worse:
        <<: *learns-worse
        stand_in: torch's foreach AdamW stands in for apex's FusedAdam.
        candidate: {optimizer: torch_foreach, zero_grad: noop}
        across: {environment: [cpu-1.12.1, cuda-2.5.1]}
      learns-worse-fused:
        <<: *learns-worse
        stand_in: torch's fused AdamW stands in for apex's FusedAdam.
        candidate: {optimizer: torch_fused, zero_grad: noop}
        across: {environment: [cuda-2.5.1]}

  fusedadam-424:
    title: More memory and worse accuracy after apex's PR 424
    report: https://github.com/NVIDIA/apex/issues/475
    script: scenarios/fusedadam_424.py
    files: [scenarios/opennmt_training.py]
    reported:
      packages: {apex: 4a8c4ac against 7fa7492, OpenNMT-py: 3adecf45}
      note: >-
        The batch fell from 3072 to 2944 tokens, and accuracy at step 700 from 22.03 to 19.30. The report names no
        torch or card: torch 1.2, the OpenNMT-py commit and the use of several GPUs are inferred from its date and log.
    timeout: 30m
    env: {MALLOC_MMAP_THRESHOLD_: 65536}  # A freed tensor goes back to the system, so a CPU peak is exact.
    limits: {gpu_memory: 8GiB}
    parallel: 8
    params: {trainer: model, replicas: 1, reduce: model}
    claims:
      as-reported-batch:
        title: The batch has to shrink
        largest: {factor: tokens, low: 512, high: 65536, step: 128}
        margin: 2%
        params: {trainer: opennmt, task: memory}
        baseline: {environment: apex-4a8c4ac}
        candidate: {environment: apex-7fa7492}
      as-reported-accuracy:
        title: Accuracy at step 700 is worse on two GPUs
        metric: accuracy
        better: higher
        margin: 5%
        requires: {gpus: 2}
        params: {trainer: opennmt, task: accuracy, replicas: 2, tokens: 2944}
        baseline: {environment: apex-4a8c4ac}
        candidate: {environment: apex-7fa7492}
      more-memory:
        <<: &the-two-designs
          stand_in: A plain-torch model of the mechanism, with each change of the PR as a factor. It is not apex.
          baseline: {grad_copy: false, epsilon: before_correction, scale_window: 1000, buffers: flat}
          candidate: {grad_copy: true, epsilon: after_correction, scale_window: 2000, buffers: per_tensor}
          across: {environment: [cpu-1.12.1, cuda-2.5.1]}
          expect: reproduced
        title: The new design needs more memory
        metric: peak_bytes
        margin: 5%
        params: {task: both, replicas: 4}
        advice: Allow four more bytes a parameter for the fp32 copy of the gradients.
      smaller-batch:
        <<: *the-two-designs
        title: On an 8 GiB card, the batch has to shrink
        largest: {factor: tokens, low: 2048, high: 65536, step: 2048}
        margin: 2%
        causes: false
        params: {task: memory}
        across: {environment: [cuda-2.5.1]}
      accuracy-four-replicas: &accuracy
        <<: *the-two-designs
        title: With four replicas, the new design learns worse
        metric: accuracy
        better: higher
        params: {task: both, replicas: 4}
        advice: All-reduce the master gradients. The copy is taken before the all-reduce, so each replica trains alone.
      accuracy-one-replica:
        <<: *accuracy
        title: With one replica, the new design learns worse
        params: {task: accuracy, replicas: 1}
        advice:
        expect: not_reproduced
      accuracy-reducing-masters:
        <<: *accuracy
        title: With four replicas and the master gradients reduced, it still learns worse
        candidate: {grad_copy: true, epsilon: after_correction, scale_window: 2000, buffers: per_tensor, reduce: master}
        advice:
        expect: not_reproduced

  amp-slowdown:
    title: Mixed precision makes inference slower
    report: https://github.com/NVIDIA/apex/issues/806
    script: scenarios/amp_slowdown.py
    reported:
      gpus: [NVIDIA GeForce GTX 1650]
      note: apex O1 was slower on this card, which has no tensor cores, and faster on an RTX 2080 and a Jetson Xavier.
    claims:
      as-reported: &amp
        title: apex O1 is slower than fp32
        metric: seconds
        baseline: {precision: fp32}
        candidate: {precision: apex_o1}
        across: {environment: [apex-amp], batch: [1, 8, 64]}
        advice: Time both ways briefly on the device, and pass through to fp32 where mixed precision loses.
      autocast-slower:
        <<: *amp
        title: autocast is slower than fp32
        stand_in: torch.autocast stands in for apex O1, with bf16 and a small network on a CPU.
        candidate: {precision: autocast}
        across: {environment: [cpu-2.1.2, cuda-2.5.1], batch: [1, 8, 64]}
      pass-through-slower:
        title: A measured pass-through is much slower than fp32
        stand_in: torch.autocast stands in for apex O1, with bf16 and a small network on a CPU.
        metric: seconds
        margin: 50%
        baseline: {precision: fp32}
        candidate: {precision: measured}
        across: {environment: [cpu-2.1.2, cuda-2.5.1], batch: [1, 64]}
        expect: not_reproduced

  sgd-momentum-pt2:
    title: SGD with momentum is slower under torch.compile
    script: scenarios/sgd_momentum_pt2.py
    reported:
      packages: {torch: 174d01bc against 329bb2a3}
      note: >-
        A TorchBench alert of May 2023. Its maintainer narrowed it to the commits after 900ca4d, up to f66d5dd. Which
        one is unknown, and those nightlies are on no registry.
    cache: shared
    env: {TORCHINDUCTOR_COMPILE_THREADS: 1, PYTORCH_NVML_BASED_CUDA_CHECK: 1}
    preload: [torch._dynamo, torch._inductor.compile_fx]
    params: {warmup: 1}
    claims:
      as-reported:
        title: The second compiled step with momentum is slower at the later commit
        metric: seconds
        params: {momentum: 0.9, pt2: true}
        baseline: {environment: torch-174d01bc}
        candidate: {environment: torch-329bb2a3}
      second-step-slow: &second-step
        title: The second step is over 30 ms slower with momentum and PT2
        stand_in: One release shows the mechanism, a second compile. It cannot show the alert's one-day change.
        metric: seconds
        margin: 0.03
        baseline: {momentum: 0, pt2: false}
        candidate: {momentum: 0.9, pt2: true}
        across: {environment: [cpu-2.1.2, cuda-2.5.1]}
        advice: Warm up for two steps before timing. The second call compiles again, once the momentum buffers exist.
        expect: reproduced
      slow-after-warm-up:
        <<: *second-step
        title: It is still slower after a warm-up of two steps
        params: {warmup: 2}
        advice:
        expect: not_reproduced
