PYTHON ?= python3
# uv compiles nothing ahead, and the tests start many processes.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-slow warm lint benchmark accuracy

demo: .venv-demo/.ready
	@.venv-demo/bin/spotmark demo --html demo.html

# glibc would give each large array back to the system, and fault the next one in anew.
test test-slow: export MALLOC_MMAP_THRESHOLD_ = 33000000
test test-slow: export MALLOC_TRIM_THRESHOLD_ = 500000000
test: MARKED = not slow
test-slow: MARKED = slow
test test-slow: warm
	OMP_NUM_THREADS=1 .venv/bin/python -m pytest -m "$(MARKED)" --numprocesses auto --maxprocesses 4 --dist worksteal

# Compiles the kernels and the largest modules once, where each test process would do it by itself.
warm: .venv/.ready
	.venv/bin/spotmark compile >/dev/null & .venv/bin/python -c "from transformers import GPT2LMHeadModel" && wait $$!

lint: .venv/.ready
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

benchmark: .venv/.ready
	.venv/bin/python benchmarks/speed.py
	.venv/bin/python benchmarks/engines.py

accuracy: .venv-accuracy/.ready
	.venv-accuracy/bin/python benchmarks/accuracy.py

# The figures need no model, so they too have an environment with no torch.
.venv-accuracy/.ready: pyproject.toml
	$(PYTHON) -m venv .venv-accuracy
	.venv-accuracy/bin/python -m pip install --quiet uv
	.venv-accuracy/bin/uv pip install --quiet --python .venv-accuracy --editable ".[documents,plots]" --group benchmark
	@touch $@

# The demo has an environment of its own, because it needs no torch.
.venv-demo/.ready: pyproject.toml
	$(PYTHON) -m venv .venv-demo
	.venv-demo/bin/python -m pip install --quiet --editable .
	@touch $@

# uv is much faster, but only pip's settings can point at a build of torch for the CPU.
.venv/.ready: pyproject.toml
	$(PYTHON) -m venv .venv
	.venv/bin/python -m pip install --quiet --no-compile --no-deps torch==2.13.0 uv
	.venv/bin/uv pip install --quiet --python .venv --editable ".[all]" --group test --group lint
	@touch $@
