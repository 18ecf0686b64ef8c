import subprocess
import sys

# In a process of its own, where no other test has compiled anything.
SCRIPT = """
import gc, sys, numba, numpy, soundfile, dfm_stream.demo
from dfm_stream.backends.onnx_cpu import _session

def loaded():
    kernels = [item for item in gc.get_objects() if type(item) is numba.core.registry.CPUDispatcher]
    return sum(len(kernel.signatures) for kernel in kernels), _session.cache_info().misses

noisy, rate = soundfile.read(dfm_stream.demo.RECORDING, dtype="float32")
enhancer = dfm_stream.Enhancer(rate, model=sys.argv[1])
enhancer.warm_up(5000)
before, steps = loaded(), []
enhancer.on_frames = lambda frame_steps, _: steps.extend(frame_steps)
for size in (480, 5000):
    for start in range(0, 4 * rate, size):
        enhancer.process(numpy.frombuffer(noisy[start : start + size].tobytes(), numpy.float32))
assert max(steps) > 1
assert loaded() == before, (loaded(), before)
"""


def test_nothing_is_compiled_or_loaded_after_the_warm_up(eager_model):
    subprocess.run([sys.executable, "-c", SCRIPT, eager_model], check=True)
