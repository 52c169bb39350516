"""Prints figures and ratios, one a line."""


def duration(seconds):
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "us")
    return f"{seconds * scale:.4g} {unit}"


def rate(size_bytes, seconds):
    return f"{size_bytes / seconds / 1e9:.1f} GB/s"


def heading(text):
    print(f"  {text}", flush=True)


def figure(what, text):
    print(f"    {what:<44}{text:>16}", flush=True)


def ratio(what, value, at_least=None, at_most=None):
    goal = ""
    if at_least is not None:
        goal = f"  goal >= {at_least}: {'met' if value >= at_least else 'MISSED'}"
    if at_most is not None:
        goal = f"  goal <= {at_most}: {'met' if value <= at_most else 'MISSED'}"
    print(f"    = {what:<42}{value:>16.3f}{goal}", flush=True)
