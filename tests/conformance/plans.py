"""What a recorded run covers. A compile costs far more than a sample, so xla-cpu gets fewer."""

DTYPES = ("float32", "float64", "bfloat16", "int64", "bool")
CHECKS = ("forward", "noncontiguous", "inplace", "out", "errors", "gradient")


def _limits(float32_forward, float32_other, forward, other):
    return {
        "float32": {"forward": float32_forward, "other": float32_other},
        "other": {"forward": forward, "other": other},
    }


# The most samples for one entry, dtype and check. None takes them all, as "errors" always does.
PLANS = {
    "host": {
        "operators": _limits(None, None, None, 64),
        "modules": _limits(None, 64, 64, 16),
        "optimizers": _limits(None, None, None, None),
    },
    "xla-cpu": {
        "operators": _limits(None, 6, 4, 2),
        "modules": _limits(8, 3, 2, 1),
        "optimizers": _limits(8, 2, 2, 1),
    },
}


def limit(plan, kind, dtype, check):
    limits = plan[kind].get(dtype, plan[kind]["other"])
    return None if check == "errors" else limits.get(check, limits["other"])
