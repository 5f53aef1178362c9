"""These tests run twice: here, on the model device and libfabric's own providers, and in the lab, on Soft-RoCE."""

import pytest
from backends import HOST, IN_LAB


class Rig:
    def __init__(self, fabperf, model):
        self.fabperf, self.model = fabperf, model
        self.build = fabperf.program.parent

    def env(self, backend, injection=None):
        uses_libfabric = "--provider" in backend
        env = {} if IN_LAB or uses_libfabric else self.model.env("strict,roce")
        if injection:
            injection.mkdir(exist_ok=True)
            env.update(FABPERF_INJECT=str(injection), ASAN_OPTIONS="verify_asan_link_order=0")
            if uses_libfabric:
                env["LD_LIBRARY_PATH"] = str(self.build / "faulty_fabric")
            else:
                env["LD_PRELOAD"] = f"{self.build / 'libfaulty_verbs.so'} {env.get('LD_PRELOAD', '')}"
        return env

    def serve(self, env, flags="", **options):
        server = self.fabperf.serve(flags, bind=HOST, env=env, **options)
        server.serves_next_client = lambda backend: self.fabperf.run(
            f"bw {backend} --iters 3 --size 8 --warmup 0", server.address, env=self.env(backend)
        )
        return server


@pytest.fixture
def rig(request, fabperf, model):
    if IN_LAB:
        request.getfixturevalue("kernel_objects_are_released")
    return Rig(fabperf, model)
