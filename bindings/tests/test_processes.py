"""Python programs as processes: under mpirun, with mpi4py, interrupted, forked, and at their exit."""

import ast
import inspect
import sys
import textwrap
from pathlib import Path

import pytest
from conftest import ROOT, run
from froth import _native


def python(program, **options):
    return run([sys.executable, "-c", "import froth, numpy as np\n" + textwrap.dedent(program)], **options)


def test_the_other_tests_pass_on_two_ranks(tmp_path):
    files = [ROOT / "bindings/tests" / name for name in ("test_einsum.py", "test_solvers.py", "test_tasks.py")]
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-xq",
        "--color=no",
        "-p",
        "no:cacheprovider",
        "-k",
        "not (numba or float32 or complex64)",
    ]
    assert run([*command, *files], ranks=2, env={"FROTH_TEST_FOLDER": str(tmp_path)}).stdout.count(" passed") == 2


def test_each_communicator_of_mpi4py_has_its_own_runtime():
    program = """
        from mpi4py import MPI
        color = MPI.COMM_WORLD.rank % 2
        runtime = froth.Runtime(MPI.COMM_WORLD.Split(color))
        x = froth.solve((1 + color) * np.eye(40), np.ones(40), runtime=runtime, block=8)
        assert MPI.COMM_WORLD.allgather((runtime.ranks, x[0].round(9))) == [(2, 1), (1, 0.5), (2, 1)]
        assert froth.current_runtime().ranks == 3
        try:
            froth.Runtime(MPI.COMM_NULL)
        except ValueError:
            print("refused", flush=True)
    """
    assert python(program, ranks=3).stdout.count("refused") == 3


def test_a_rank_that_raises_ends_the_job():
    program = """
        if froth.current_runtime().rank == 1:
            raise KeyError("only here")
        froth.solve(np.eye(3), np.ones(3))
    """
    done = python(program, ranks=2, check=False)
    assert done.returncode == 1
    assert "KeyError: 'only here'" in done.stderr


@pytest.mark.parametrize(
    "long_call",
    [
        "[froth.submit(slow_kind, spoilt) for _ in range(500)] and spoilt.to_numpy()",
        "froth.HMatrix(np.arange(5000), lambda i, j: slow(i) + np.exp(-abs(i[:, None] - j)))",
        "[froth.submit(slow_kind, spoilt) for _ in range(500)] and froth.einsum('i,i', [1], [1])",
    ],
    ids=["tasks", "hmatrix", "einsum"],
)
def test_ctrl_c_interrupts_and_spares_other_data(long_call):
    program = f"""
        import os, signal, sys, threading, time
        signal.signal(signal.SIGINT, signal.default_int_handler)
        calls, is_interrupted = [], threading.Event()

        def is_program_waiting():
            code = sys._current_frames()[threading.main_thread().ident].f_code
            return code.co_qualname in ("Part.to_numpy", "HMatrix.__init__", "einsum")

        def slow(_):
            calls.append(None)
            if len(calls) == 3:
                # Three times in a row, so that it has gone on into the native call.
                while not all(time.sleep(0.1) or is_program_waiting() for _ in range(3)):
                    pass
                os.kill(os.getpid(), signal.SIGINT)
                is_interrupted.wait()
            return 0

        slow_kind = froth.Kind("slow", ["inout"], cpu=slow)
        spoilt, spared = froth.zeros(3), froth.distribute(np.ones(3))
        try:
            {long_call}
        except KeyboardInterrupt:
            is_interrupted.set()
        print(froth.solve(2 * np.eye(3), spared.to_numpy()).round(9), len(calls))
    """
    assert python(program).stdout == "[0.5 0.5 0.5] 3\n"


def test_tasks_finish_at_exit_and_an_unseen_failure_is_told():
    program = """
        import time
        a = froth.zeros(3)
        froth.submit(froth.Kind("late", ["inout"], cpu=lambda a: (time.sleep(0.2), print("ran"), 1 / 0)), a)
    """
    done = python(program)
    assert done.stdout == "ran\n"
    assert "without seeing this error: ZeroDivisionError" in done.stderr


def test_a_forked_process_is_refused():
    program = """
        import os
        a = froth.zeros(3)
        if os.fork() == 0:
            for call in (a.to_numpy, froth.Runtime):
                try:
                    call()
                except froth.Error as error:
                    print(error)
        else:
            assert os.wait()[1] == 0
    """
    assert python(program).stdout.count("was forked after froth had started") == 2


def test_the_stubs_match_the_native_module():
    """Each function and method has the same parameters in both."""

    def declared(node):
        functions = [each for each in node.body if isinstance(each, ast.FunctionDef) and each.name != "__new__"]
        return {each.name: [a.arg for a in each.args.args if a.arg != "self"] for each in functions}

    def defined(owner):
        members = {
            name: each for name, each in vars(owner).items() if name[0] != "_" and not isinstance(each, type | str)
        }
        return {
            name: [a for a in inspect.signature(each).parameters if a != "self"] if callable(each) else []
            for name, each in members.items()
        }

    stubs = ast.parse(Path(_native.__file__).with_name("_native.pyi").read_text())
    assert declared(stubs) == defined(_native)
    for node in (each for each in stubs.body if isinstance(each, ast.ClassDef)):
        assert declared(node) == defined(getattr(_native, node.name))
