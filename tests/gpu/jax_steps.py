"""Runs one compiled function 25 times, between cuProfilerStart and cuProfilerStop."""

import ctypes

import jax
import jax.numpy as jnp

STEPS = 25


def main() -> None:
    step = jax.jit(lambda matrix: jnp.tanh(matrix @ matrix))
    matrix = step(jnp.ones((1024, 1024))).block_until_ready()

    # JAX makes its context current only during its own calls, and cuProfilerStart needs one.
    driver, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
    assert driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
    assert driver.cuCtxSetCurrent(context) == 0
    assert driver.cuProfilerStart() == 0
    for _ in range(STEPS):
        matrix = step(matrix)
    matrix.block_until_ready()
    assert driver.cuCtxSetCurrent(context) == 0
    assert driver.cuProfilerStop() == 0


if __name__ == "__main__":
    main()
