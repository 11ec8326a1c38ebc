"""From generated functions to an object file, and from that to code in this process."""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

import llvmlite.binding as llvm

from aio_armnn.native.function import Function
from aio_armnn.threads import in_background


@dataclass(frozen=True)
class Machine:
    """What LLVM generates code for."""

    triple: str
    cpu: str = ""
    features: frozenset[str] = frozenset()

    @staticmethod
    def baseline() -> Machine:
        """Any processor of this architecture."""
        return Machine(llvm.get_process_triple())

    @staticmethod
    def host() -> Machine:
        features = frozenset(name for name, present in llvm.get_host_cpu_features().items() if present)
        return Machine(llvm.get_process_triple(), llvm.get_host_cpu_name(), features)

    @property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86_64")

    @property
    def identity(self) -> str:
        return f"LLVM {llvm.llvm_version_info} {self.triple} {self.cpu} {sorted(self.features)}"

    def source(self, functions: Mapping[str, Function]) -> str:
        declarations = {name: text for f in functions.values() for name, text in f.declarations.items()}
        # The processor's name only tunes: a virtual machine may hide features that the name implies.
        tuning = f'"tune-cpu"="{self.cpu or "generic"}" "prefer-vector-width"="512"'
        return "\n".join(
            [
                f'target triple = "{self.triple}"',
                *(text for name, text in declarations.items() if name not in functions),
                *(function.text(name) for name, function in functions.items()),
                f'attributes #0 = {{ nounwind {tuning} "min-legal-vector-width"="512" }}',
            ]
        )

    def compile(self, functions: Mapping[str, Function], *, assembly: bool = False) -> bytes:
        """An object file, or its assembly listing for people who tune kernels."""
        _initialize()
        if self.triple != llvm.get_process_triple():  # the other architectures cost 10 MB
            llvm.initialize_all_targets()
            llvm.initialize_all_asmprinters()
        features = ",".join(f"+{name}" for name in sorted(self.features))
        target = llvm.Target.from_triple(self.triple)
        machine = target.create_target_machine(features=features, opt=2, reloc="pic", codemodel="small")
        options = llvm.create_pipeline_tuning_options(speed_level=1)
        options.loop_unrolling = options.loop_vectorization = options.slp_vectorization = False
        with machine, llvm.create_context() as context:
            with llvm.parse_assembly(self.source(functions), context) as module:
                module.data_layout = str(machine.target_data)
                for name, text in {n: t for f in functions.values() for n, t in f.modules.items()}.items():
                    module.link_in(llvm.parse_assembly(text, context))
                    module.get_function(name).linkage = llvm.Linkage.private
                module.verify()
                with llvm.create_pass_builder(machine, options) as passes:
                    passes.getModulePassManager().run(module, passes)
                code: bytes = (
                    machine.emit_assembly(module).encode() if assembly else machine.emit_object(module)
                )
            return code


class Library:
    """An object file, linked into the process for as long as this object lives."""

    _numbers = itertools.count()

    def __init__(self, code: bytes, exports: Iterable[str], imports: Mapping[str, int] | None = None) -> None:
        builder = llvm.JITLibraryBuilder().add_object_img(code).add_current_process()
        names = list(exports)
        for name in names:
            builder.export_symbol(name)
        for name, address in (imports or {}).items():
            builder.import_symbol(name, address)
        linked = builder.link(_linker(), f"library{next(self._numbers)}")
        self.addresses: dict[str, int] = {name: linked[name] for name in names}
        # Unlinking waits for LLVM's global lock, and the last reference may go on an event loop.
        weakref.finalize(self, in_background, linked.close).atexit = False


@cache
def _initialize() -> None:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    llvm.initialize_native_asmparser()


@cache
def _linker() -> Any:
    _initialize()
    # The other linker maps code and constants separately, and aborts if they land gigabytes apart.
    return llvm.create_lljit_compiler(use_jit_link=True)
