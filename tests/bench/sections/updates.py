"""writes through indices and masks; m is rows of 384 f32, and x is 2^28 f32"""

import torch

from report import duration, figure, heading, ratio
from rig import require, timed

ROUNDS = 20


def share(rig, **tensors):
    for name, tensor in tensors.items():
        rig.gpu.put(name, tensor.cpu().numpy())


def compare(rig, program, **tensors):
    """The program is Python too. PyTorch is told to let the same one of equal indices win."""
    torch.use_deterministic_algorithms(True)
    code = compile(program, "<program>", "exec")
    peer, _ = timed(lambda: exec(code, {}, dict(tensors)), ROUNDS)
    torch.use_deterministic_algorithms(False)
    ours, _ = timed(lambda: rig.gpu.eval(program), ROUNDS)
    figure("PyTorch, in process", duration(peer))
    figure("gpustage, from Python", duration(ours))
    return ours


def rows(rig, n_rows, n_written):
    program = "m[i] = v"
    heading(f"{program}: {n_written:,} of {n_rows:,} rows")
    m = torch.zeros(n_rows, 384, device="cuda")
    i = torch.randperm(n_rows, device="cuda")[:n_written]
    v = torch.randint(9, (n_written, 384), device="cuda").float()
    rig.gpu.eval("m = zeros((n, 384), f32)", n=n_rows)
    share(rig, i=i, v=v)
    seconds = compare(rig, program, m=m, i=i, v=v)
    sums = torch.from_numpy(rig.gpu.eval("m @ arange(384, dtype=f32)")).cuda()
    require(torch.equal(sums, m @ torch.arange(384.0, device="cuda")), program)
    return seconds


def run(rig):
    torch.manual_seed(1)
    small, large = rows(rig, 1 << 10, 16), rows(rig, 1 << 23, 16)
    ratio("times as long in 12 GiB as in 1.5 MiB", large / small, at_most=1.5)
    rows(rig, 1 << 23, 1 << 16)

    x = torch.randn(1 << 28, device="cuda")
    share(rig, x=x)
    for program in ("x[x < 0] = -1", "x += 1"):
        heading(program)
        compare(rig, program, x=x)
        require(torch.equal(torch.from_numpy(rig.gpu.get("x")).cuda(), x), program)
