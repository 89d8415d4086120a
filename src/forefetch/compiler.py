"""Numba's compiler, set up to do each piece of work once. It halves the time to compile a kernel.

By itself Numba optimises every function and turns it into machine code, and does both again inside each of
its callers. Here an inner function is only translated to LLVM's language, and a kernel is optimised whole.

Numba documents custom pipelines, but not the other classes that are extended here and in `dispatchers`. So
pyproject.toml bounds its version.
"""

import hashlib
from collections import Counter
from typing import Any, Self

from llvmlite import binding
from numba.core import (
    codegen,
    compiler,
    datamodel,
    funcdesc,
    ir,
    lowering,
    typed_passes,
    untyped_passes,
)
from numba.core.compiler_machinery import register_pass
from numba.core.types import containers, npytypes

# These serve `with` blocks, closures and expressions over whole arrays, which kernels do not have.
_NEEDLESS_PASSES = (
    untyped_passes.WithLifting,
    untyped_passes.InlineClosureLikes,
    typed_passes.InlineOverloads,
    typed_passes.NopythonRewrites,
)


class _InnerLibrary(codegen.JITCodeLibrary):  # type: ignore[misc]
    """Holds an inner function as unoptimised LLVM code. It has no machine code, and so no addresses."""

    def _optimize_functions(self, module: Any) -> None:
        pass

    def finalize(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        return 0

    @property
    def codegen(self) -> Self:
        """Numba uses this only to call `set_env`."""
        return self

    def set_env(self, name: str, environment: Any) -> None:
        pass


class _KernelLibrary(codegen.JITCodeLibrary):  # type: ignore[misc]
    """Links a kernel with all that it calls, and optimises the whole in one pass."""

    def _optimize_functions(self, module: Any) -> None:
        pass

    def _optimize_final_module(self) -> None:
        # Unrolling loops took a tenth of the time to compile, and made no kernel faster.
        tuning = binding.create_pipeline_tuning_options(speed_level=3)
        tuning.loop_vectorization, tuning.slp_vectorization, tuning.loop_unrolling = True, False, False
        builder = binding.create_pass_builder(self._codegen._tm, tuning)
        builder.getModulePassManager().run(self._final_module, builder)

    def _get_module_for_linking(self) -> Any:
        """What is cached beside the machine code. No caller links a kernel, so its symbols' names will do."""
        names = [symbol.name for symbol in self._definitions() if symbol.name in self._exported]
        return binding.parse_assembly("\n".join(f'@"{name}" = global i8 0' for name in names))

    def finalize(self) -> None:
        self._exported = {symbol.name for symbol in self._definitions()}
        # Callers come first, since Numba's own functions are linked only if something already calls them.
        for library in sorted(self._callees(), key=lambda library: not isinstance(library, _InnerLibrary)):
            is_ours = isinstance(library, _InnerLibrary)
            module = library._final_module if is_ours else library._get_module_for_linking()
            self._final_module.link_in(module, preserve=True)
        self._linking_libraries: list[Any] = []
        for symbol in self._definitions():
            if symbol.name not in self._exported:
                symbol.linkage = "internal"  # so that LLVM drops it once it is inlined
        super().finalize()

    def _definitions(self) -> list[Any]:
        symbols = (*self._final_module.functions, *self._final_module.global_variables)
        return [symbol for symbol in symbols if not symbol.is_declaration]

    def _callees(self) -> list[Any]:
        """The libraries of all the functions that the kernel calls, directly or not, once each."""
        found, pending = {}, list(self._linking_libraries)
        while pending:
            if id(library := pending.pop()) not in found:
                found[id(library)] = library
                if isinstance(library, _InnerLibrary):
                    pending += library._linking_libraries
        return list(found.values())


class _WholeTuple(datamodel.models.TupleModel):  # type: ignore[misc]
    """Passes a tuple as one argument. Numba would pass seven for each array in it."""

    def get_argument_type(self) -> Any:
        return self.get_value_type()

    def as_argument(self, builder: Any, value: Any) -> Any:
        return value

    def from_argument(self, builder: Any, value: Any) -> Any:
        return value


def _tuple_model(models: Any, kind: Any) -> Any:
    """A tuple without arrays may be passed to Numba's own functions, such as `max`, so it keeps their way."""
    has_arrays = any(isinstance(field, npytypes.Array) for field in kind)
    return (_WholeTuple if has_arrays else datamodel.models.TupleModel)(models, kind)


_MODELS = datamodel.DataModelManager({containers.NamedTuple: _tuple_model}).chain(datamodel.default_manager)


def _short_symbol(name: str, argument_types: Any, abi_tags: Any = (), uid: int | None = None) -> Any:
    """A function's name for the linker. Numba's own would spell out every field of every argument."""
    digest = hashlib.sha256(repr(argument_types).encode()).hexdigest()[:16]
    return funcdesc.default_mangler(f"{name}_{digest}", (), uid=uid)


class _Lower(lowering.Lower):  # type: ignore[misc]
    """Keeps a variable that is assigned once as a value, where Numba would store and load it at each use."""

    def init(self) -> None:
        super().init()
        assignments = (found for block in self.blocks.values() for found in block.find_insts(ir.Assign))
        counts = Counter(assignment.target.name for assignment in assignments)
        self._assigned_once = {name for name, count in counts.items() if count == 1}
        self._values: dict[str, Any] = {}

    def _find_singly_assigned_variable(self) -> None:
        """Turn off Numba's form of this, which works only within one block."""
        self._singly_assigned_vars: set[str] = set()
        self._blk_local_varmap: dict[str, Any] = {}

    def storevar(self, value: Any, name: str, argidx: int | None = None) -> None:
        if name in self._assigned_once:
            self._values[name] = value
        else:
            self.builder.store(value, self.getvar(name))

    def loadvar(self, name: str) -> Any:
        if name in self._values:
            return self._values[name]
        self._assigned_once.discard(name)  # it is assigned in a block that is yet to be translated
        return super().loadvar(name)

    def delvar(self, name: str) -> None:
        """Do nothing, as no references are counted."""


@register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(typed_passes.NativeLowering):  # type: ignore[misc]
    _name = "forefetch_lowering"
    lowering_class = _Lower


class InnerCompiler(compiler.Compiler):  # type: ignore[misc]
    """Compiles a function that only compiled code calls."""

    library: type[Any] = _InnerLibrary

    def define_pipelines(self) -> list[Any]:
        state = self.state
        state.library = self.library(state.targetctx.codegen(), state.func_id.func_qualname)
        state.library.enable_object_caching()
        state.targetctx = state.targetctx.subtarget(data_model_manager=_MODELS, mangler=_short_symbol)
        vars(state.targetctx).pop("call_conv", None)  # a cached one would use the usual models
        [pipeline] = super().define_pipelines()
        pipeline.passes = [
            (_Lowering if step is typed_passes.NativeLowering else step, description)
            for step, description in pipeline.passes
            if step not in _NEEDLESS_PASSES
        ]
        pipeline.finalize()
        return [pipeline]


class KernelCompiler(InnerCompiler):
    """Compiles a function that Python calls."""

    library = _KernelLibrary
