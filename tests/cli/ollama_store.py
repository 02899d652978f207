"""Writes a store as Ollama lays it out."""

import hashlib
import json
from pathlib import Path


def add_blob(store, media_type, data):
    data = data if isinstance(data, bytes) else data.encode()
    digits = hashlib.sha256(data).hexdigest()
    (store / "blobs").mkdir(parents=True, exist_ok=True)
    blob = store / f"blobs/sha256-{digits}"
    if not blob.exists():  # A server may have it mapped.
        blob.write_bytes(data)
    return {"mediaType": media_type, "digest": f"sha256:{digits}", "size": len(data)}


def add_model(
    store,
    name,
    gguf_path,
    *,
    system=None,
    parameters=None,
    messages=None,
    template=None,
    adapter=None,
    config=None,
):
    """Returns the manifest's path. `adapter` is a GGUF file, and `config` adds to the config."""
    store = Path(store)
    contents = {
        "model": gguf_path and Path(gguf_path).read_bytes(),
        "adapter": adapter and Path(adapter).read_bytes(),
        "template": template,
        "system": system,
        "params": parameters and json.dumps(parameters),
        "messages": messages and json.dumps(messages),
    }
    details = {
        "model_format": "gguf",
        "model_family": "llama",
        "model_families": ["llama"],
        "model_type": "293K",
        "file_type": "F32",
    }
    manifest = {
        "schemaVersion": 2,
        "mediaType": "application/vnd.docker.distribution.manifest.v2+json",
        "config": add_blob(
            store,
            "application/vnd.docker.container.image.v1+json",
            json.dumps(details | (config or {})),
        ),
        "layers": [
            add_blob(store, f"application/vnd.ollama.image.{kind}", data)
            for kind, data in contents.items()
            if data
        ],
    }
    *place, last = name.split("/")
    model, _, tag = last.partition(":")
    place = ["registry.ollama.ai", "library"][: 2 - len(place)] + place
    path = store.joinpath("manifests", *place, model, tag or "latest")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(manifest))
    return path
