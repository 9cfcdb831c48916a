"""The Dockerfile's own steps and the manifest's own command, with bubblewrap for a container."""

import json
import os
import platform
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from string import Template
from types import SimpleNamespace

import kubernetes_validate
import pytest
import yaml
from PIL import Image, ImageDraw, ImageFont
from support import KEY, ROOT

DOCUMENTS = list(yaml.safe_load_all((ROOT / "deploy/kubernetes.yaml").read_text()))
POD = DOCUMENTS[0]["spec"]["template"]["spec"]
[CONTAINER] = POD["containers"]

# It runs inside the sandbox, since nothing outside can reach the service.
CALLER = """
import contextlib, json, os, pathlib, socket, subprocess, sys, time
import httpx

command, port, probes, token = json.loads(sys.argv[1])
seen = {"user": os.getuid(), "networks": [name for _, name in socket.if_nameindex()]}
seen["writable"] = [path for path in ("/", ".", "/srv/kernels") if os.access(path, os.W_OK)]
client = httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=90)
service = subprocess.Popen(command)
while service.poll() is None:
    with contextlib.suppress(httpx.ConnectError):
        if all(client.get(path).status_code == 200 for path in probes):
            break
    time.sleep(0.1)
client.headers["Authorization"] = f"Bearer {token}"
for path in pathlib.Path("/mnt").glob("doc.*"):
    upload = {"file": (path.name, path.read_bytes())}
    seen[path.name] = client.post("/v1/check", files=upload, data={"receipt": "true"}).json()
service.terminate()
seen["status"] = service.wait()
for arguments in ["check", "/mnt/doc.txt"], ["scan", "/mnt/rows.jsonl", "--out", "/tmp/out"]:
    seen[arguments[0]] = json.loads(subprocess.check_output(["spotmark", *arguments, "--json"]))
print(json.dumps(seen))
"""


def test_the_manifests_fit_the_schemas_of_kubernetes():
    for document in DOCUMENTS:
        assert kubernetes_validate.validate(document, "1.33", strict=True)
    with pytest.raises(kubernetes_validate.ValidationError):
        kubernetes_validate.validate(DOCUMENTS[1] | {"spec": {"prots": []}}, "1.33", strict=True)


def apply_dockerignore(context):
    """Delete what is not sent. The last pattern that matches a file or one of its folders wins."""
    lines = (ROOT / ".dockerignore").read_text().splitlines()
    sent = set()
    for pattern in (line for line in lines if not line.startswith("#")):
        matches = context.glob(pattern.removeprefix("!"))
        files = {path for match in matches for path in (match, *match.rglob("*"))}
        sent = sent | files if pattern.startswith("!") else sent - files
    for path in list(context.rglob("*")):
        if path.is_file() and path not in sent:
            path.unlink()
    for path in sorted(context.rglob("*"), reverse=True):
        if path.is_dir() and not any(path.iterdir()):
            path.rmdir()


def build(context, root):
    """Follow the Dockerfile, with this machine for its base. `root` gets the image's /srv."""
    (root / "srv").mkdir(parents=True)
    image = SimpleNamespace(env={"PATH": f"{sys.base_prefix}/bin:/usr/bin:/bin"}, folder="/")
    cache = subprocess.check_output([sys.executable, "-m", "uv", "cache", "dir"], text=True).strip()
    Path(cache).mkdir(parents=True, exist_ok=True)
    (root / "tmp").mkdir()
    builder = ["bwrap", "--ro-bind", "/", "/", "--dev", "/dev", "--bind", root / "srv", "/srv"]
    builder += ["--bind", cache, cache, "--bind", root / "tmp", root / "tmp"]
    # The installers keep this machine's settings, and uv its cache.
    host = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    host["TMPDIR"] = str(root / "tmp")
    given = {"UV_NO_CACHE": "0"} | ({} if platform.machine() == "x86_64" else {"CPU": "generic"})
    arguments = {}
    text = re.sub(r"(?m)^#.*|\\\n", "", (ROOT / "Dockerfile").read_text())
    for instruction, rest in re.findall(r"(?m)^(\w+) (.*)", text):
        words = shlex.split(Template(rest).safe_substitute(arguments | image.env))
        match instruction:
            case "ARG":
                name, default = words[0].split("=")
                arguments[name] = given.get(name, default)
            case "ENV":
                image.env |= dict(word.split("=") for word in words)
            case "COPY":
                target = root / words[-1].lstrip("/")
                target.mkdir(parents=True, exist_ok=True)
                for source in (context / word for word in words[:-1]):
                    if source.is_dir():
                        shutil.copytree(source, target, dirs_exist_ok=True)
                    else:
                        shutil.copy(source, target)
            case "RUN" if rest.startswith("apt-get"):  # This machine's copies stand in.
                assert {"pandoc", "tesseract-ocr"} <= set(words)
            case "RUN":
                command = [*builder, "--chdir", image.folder, "sh", "-c", rest]
                subprocess.run(command, env=host | arguments | image.env, check=True, umask=0o022)
            case "WORKDIR":
                image.folder = rest
            case "USER":
                image.user = int(rest.partition(":")[0])
            case "ENTRYPOINT":
                image.entrypoint = json.loads(rest)
            case "CMD":
                assert json.loads(rest) == CONTAINER["args"][: len(json.loads(rest))]
            case _:
                assert instruction in ("FROM", "EXPOSE")
    return image


def as_a_secret(folder, mode):
    """Lay a folder out as Kubernetes does, where each file is a link through the link ..data."""
    files = list(folder.iterdir())
    (folder / "..2026_01_01").mkdir()
    (folder / "..data").symlink_to("..2026_01_01")
    for path in files:
        path.rename(folder / "..data" / path.name).chmod(mode)
        path.symlink_to(f"..data/{path.name}")
    return folder.absolute()


def write_inputs(folder, document):
    folder.mkdir()
    (folder / "doc.txt").write_text(document)
    (folder / "rows.jsonl").write_text(json.dumps({"text": document}))
    (folder / "doc.tex").write_text(r"\documentclass{article}\begin{document}Hi.\end{document}")
    picture = Image.new("L", (1200, 200), "white")
    words = "The harbour master said that the ferry would sail."
    ImageDraw.Draw(picture).text((40, 70), words, font=ImageFont.load_default(40))
    picture.save(folder / "doc.png")


@pytest.mark.slow
def test_the_image_serves_unprivileged_read_only_and_offline(cli, operator, document, tmp_path):
    if missing := [name for name in ("bwrap", "pandoc", "tesseract") if not shutil.which(name)]:
        pytest.skip(f"needs {', '.join(missing)}")
    if subprocess.run(["bwrap", "--unshare-all", "--ro-bind", "/", "/", "true"]).returncode:
        pytest.skip("needs the right to make namespaces")
    context = tmp_path / "context"
    shutil.copytree(ROOT / "src", context / "src")
    for name in "pyproject.toml", "README.md", "LICENSE":
        shutil.copy(ROOT / name, context)
    # A careless operator, with keys all over the context, and files that only they can read.
    assert cli("bundle", "context/bundle", "--with-keys").status == 0
    (context / "bundle/spotmark.toml").chmod(0o600)
    for place in "", "bundle", "src":
        shutil.copy("watermark.json", context / place)
    shutil.copytree(context / "bundle/spotmark-keys", "spotmark-keys")
    token = re.search(r"spotmark_\S+", cli("tokens", "create", "a", "--level", "full").out)[0]
    assert cli("receipts", "rotate").status == 0

    apply_dockerignore(context)
    sent = [path for path in context.rglob("*") if path.is_file()]
    assert not [path for path in sent if str(KEY).encode() in path.read_bytes()]
    image = build(context, root := tmp_path / "image")
    # In the sandbox the user owns every file, which in a container they do not.
    built = [*(root / "srv/kernels").rglob("*"), *(root / "srv/spotmark").rglob("*")]
    assert all(path.stat().st_mode & 0o004 for path in built)

    sandbox = ["bwrap", "--unshare-all", "--die-with-parent", "--cap-drop", "ALL"]
    sandbox += ["--uid", str(image.user), "--gid", str(image.user), "--chdir", image.folder]
    sandbox += ["--dev", "/dev", "--proc", "/proc", "--ro-bind", root / "srv", "/srv"]
    for folder in "/usr", "/bin", "/lib", "/lib64", "/etc", sys.base_prefix:
        sandbox += ["--ro-bind-try", folder, folder]
    volumes = {volume["name"]: volume for volume in POD["volumes"]}
    for mount in CONTAINER["volumeMounts"]:
        if secret := volumes[mount["name"]].get("secret"):
            folder = as_a_secret(Path(secret["secretName"]), secret["defaultMode"])
            sandbox += ["--ro-bind", folder, mount["mountPath"]]
        else:
            sandbox += ["--tmpfs", mount["mountPath"]]
    write_inputs(tmp_path / "inputs", document)
    sandbox += ["--ro-bind", tmp_path / "inputs", "/mnt", "--remount-ro", "/"]
    probes = [CONTAINER[name]["httpGet"]["path"] for name in CONTAINER if name.endswith("Probe")]
    port = CONTAINER["ports"][0]["containerPort"]
    orders = json.dumps([image.entrypoint + CONTAINER["args"], port, probes, token])
    command = [*sandbox, "python", "-c", CALLER, orders]
    ran = subprocess.run(command, env=image.env, capture_output=True, text=True, timeout=300)

    assert ran.returncode == 0, ran.stderr
    assert not re.search("Compiling|Warning|No receipts", ran.stderr), ran.stderr
    seen = json.loads(ran.stdout)
    assert seen["user"] == POD["securityContext"]["runAsUser"] != 0
    assert (seen["networks"], seen["writable"], seen["status"]) == (["lo"], [], 0)
    expected = json.loads(cli("check", "doc.txt", "--json").out)
    assert (seen["doc.txt"]["verdict"], "receipt" in seen["doc.txt"]) == ("watermarked", True)
    for result in seen["doc.txt"], seen["check"]:
        assert result["log10_p"] == pytest.approx(expected["log10_p"], rel=1e-4)
    assert seen["scan"]["watermarked"] == 1
    assert (seen["doc.tex"]["not_checked"], seen["doc.png"]["ocr_language"]) == ([], "eng")
