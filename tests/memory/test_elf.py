"""Symbols and load addresses, held against the dynamic linker's and the compiler's."""

import ctypes
import os
import subprocess

import pytest

from postmortem.probe.elf import EM_AARCH64, EM_X86_64, Elf, ElfError, load_bias, mapped_files, open_mapped
from postmortem.probe.memory.cpp import decode_getter
from tests.support.runtimes import program

SOURCE = "static long hidden_count = 5; long count = 7; long *where(void) { return &hidden_count; }"


@pytest.fixture(params=["gnu", "sysv"])
def library(request, tmp_path):
    path = tmp_path / "lib with space.so"
    command = [program("gcc"), "-shared", "-fPIC", f"-Wl,--hash-style={request.param}", "-xc", "-", "-o", path]
    subprocess.run(command, input=SOURCE, text=True, check=True)
    return path


def test_exported_and_local_symbols_are_where_the_linker_put_them(library):
    loaded = ctypes.CDLL(str(library))
    loaded.where.restype = ctypes.c_void_p
    file = next(file for file in mapped_files(os.getpid()) if file.path == str(library))
    elf = open_mapped(file)
    bias = load_bias(file, elf)
    assert bias + elf.symbol("hidden_count").address == loaded.where()
    assert bias + elf.exported("count").address == ctypes.addressof(ctypes.c_long.in_dll(loaded, "count"))
    assert elf.read(elf.symbol("count").address, 1) == b"\7"
    assert elf.exported("hidden_count") is elf.symbol("den_count") is elf.symbol("__cxa_finalize") is None
    assert open_mapped(file) is elf


@pytest.mark.parametrize("length", [0, 5, 40, 2000])
def test_a_cut_off_file_is_refused(library, length):
    library.write_bytes(library.read_bytes()[:length])
    with pytest.raises(ElfError):
        Elf(str(library))


@pytest.mark.parametrize(
    ("machine", "code", "offset"),
    [
        (EM_X86_64, "488b87d8010000c3", 0x1D8),
        (EM_X86_64, "f30f1efa488b4758c3", 0x58),
        (EM_X86_64, "488b87d80100004801c0", None),
        (EM_AARCH64, "00ec40f9c0035fd6", 0x1D8),
        (EM_AARCH64, "5f2403d500ec40f9c0035fd6", 0x1D8),
        (EM_AARCH64, "01ec40f9c0035fd6", None),
    ],
)
def test_a_getters_code_tells_its_members_offset(machine, code, offset):
    assert decode_getter(bytes.fromhex(code), machine) == offset
