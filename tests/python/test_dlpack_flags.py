import ctypes

import pytest
import tenon

READ_ONLY, IS_COPIED = 1, 2


def flags_of(capsule):
    pointer_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    # They follow the version, the manager's context and the deleter.
    return ctypes.c_uint64.from_address(pointer_in(capsule, b"dltensor_versioned") + 24).value


@pytest.mark.parametrize("copy", [None, False, True])
def test_a_capsule_says_whether_it_holds_a_copy(copy):
    x = tenon.ones(3)
    for array, shared in ((x, 0), (tenon.broadcast_to(x, (2, 3)), READ_ONLY)):
        capsule = array.__dlpack__(max_version=(1, 0), copy=copy)
        assert flags_of(capsule) == (IS_COPIED if copy else shared)
