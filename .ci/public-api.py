#!/usr/bin/env python3
"""Prints the public API of both packages, one sorted line for each item, from rustdoc's JSON.

Each line stands under the first feature that gives it. What a user's code cannot depend on is left
out: docs, order, private modules, the names of parameters, and the way in which a path is spelled.
"""

import json
import os
import subprocess
import time

AUTO_TRAITS = {"Send", "Sync", "Unpin", "UnwindSafe", "RefUnwindSafe"}
# Derives add these, and which they add depends on the compiler.
UNSTABLE_TRAITS = {"StructuralPartialEq", "TrivialClone"}


def variant(value):
    """The name and the contents of a serialised enum."""
    return (value, None) if isinstance(value, str) else next(iter(value.items()))


def listed(parts, before="", after="", between=", "):
    parts = list(parts)
    return before + between.join(parts) + after if parts else ""


class Crate:
    def __init__(self, document):
        self.index = {int(id): item for id, item in document["index"].items()}
        self.paths = {int(id): summary for id, summary in document["paths"].items()}
        self.exports = list(self.walk(self.index[document["root"]], []))
        self.names = {item["id"]: path for path, item in self.exports}

    def walk(self, module, prefix):
        for id in module["inner"]["module"]["items"]:
            item = self.index[id]
            name = item["name"]
            if use := item["inner"].get("use"):
                if use["id"] not in self.index:
                    yield "::".join(prefix + [use["name"]]), item
                    continue
                item, name = self.index[use["id"]], use["name"]
                if use["is_glob"]:
                    yield from self.walk(item, prefix)
                    continue
            yield "::".join(prefix + [name]), item
            if "module" in item["inner"]:
                yield from self.walk(item, prefix + [name])

    def path(self, path):
        name = self.names.get(path["id"])
        if name is None:
            home = self.paths.get(path["id"], {"path": ["(private)", path["path"]], "crate_id": 0})
            owner = "(private)" if home["crate_id"] == 0 else home["path"][0]
            last = home["path"][-1].split("::")[-1]
            name = last if owner in ("core", "alloc", "std") else f"{owner}::{last}"
            if home["path"][:2] in (["core", "fmt"], ["std", "io"]) and last in ("Result", "Error", "Write"):
                name = f"{home['path'][1]}::{last}"
        return name + self.arguments(path["args"])

    def arguments(self, arguments):
        kind, inner = variant(arguments or "none")
        if kind == "parenthesized":
            return f"({listed(map(self.type, inner['inputs']))}){self.output(inner['output'])}"
        if kind == "none":
            return ""
        parts = [self.term(argument) for argument in inner["args"] if argument != {"lifetime": "'_"}]
        for constraint in inner["constraints"]:
            kind, value = variant(constraint["binding"])
            text = f" = {self.term(value)}" if kind == "equality" else f": {self.bounds(value)}"
            parts.append(constraint["name"] + text)
        return listed(parts, "<", ">")

    def term(self, term):
        kind, inner = variant(term)
        return self.type(inner) if kind == "type" else inner if kind == "lifetime" else inner["expr"]

    def output(self, type):
        return f" -> {self.type(type)}" if type else ""

    def type(self, type):
        kind, inner = variant(type)
        if kind in ("primitive", "generic"):
            return inner
        if kind == "resolved_path":
            return self.path(inner)
        if kind == "tuple":
            return f"({listed(map(self.type, inner))}{',' * (len(inner) == 1)})"
        if kind == "slice":
            return f"[{self.type(inner)}]"
        if kind == "array":
            return f"[{self.type(inner['type'])}; {inner['len']}]"
        if kind == "borrowed_ref":
            lifetime = f"{inner['lifetime']} " if inner["lifetime"] else ""
            return f"&{lifetime}{'mut ' * inner['is_mutable']}{self.type(inner['type'])}"
        if kind == "raw_pointer":
            return f"*{'mut' if inner['is_mutable'] else 'const'} {self.type(inner['type'])}"
        if kind == "impl_trait":
            return f"impl {self.bounds(inner)}"
        if kind == "dyn_trait":
            parts = [self.path(bound["trait"]) for bound in inner["traits"]]
            return listed(sorted(parts) + list(filter(None, [inner["lifetime"]])), "dyn ", between=" + ")
        if kind == "function_pointer":
            return "unsafe " * inner["header"]["is_unsafe"] + "fn" + self.signature(inner["sig"])
        if kind == "qualified_path":
            return f"{self.type(inner['self_type'])}::{inner['name']}{self.arguments(inner['args'])}"
        raise SystemExit(f"rustdoc wrote a kind of type that this script does not know: {kind}")

    def bounds(self, bounds):
        def bound(kind, inner):
            if kind == "trait_bound":
                return "?" * (inner["modifier"] == "maybe") + self.path(inner["trait"])
            return inner if kind == "outlives" else listed((variant(name)[1] for name in inner), "use<", ">")

        return " + ".join(sorted(bound(*variant(each)) for each in bounds))

    def generics(self, generics):
        """The parameters, and a `where` clause with every bound, wherever it was written."""
        parameters, clauses = [], []
        for parameter in generics["params"]:
            name, (kind, inner) = parameter["name"], variant(parameter["kind"])
            if kind == "lifetime":
                parameters.append(name)
                clauses += [f"{name}: {other}" for other in inner["outlives"]]
            elif kind == "const":
                default = f" = {inner['default']}" if inner["default"] else ""
                parameters.append(f"const {name}: {self.type(inner['type'])}{default}")
            elif not inner["is_synthetic"]:
                parameters.append(name + (f" = {self.type(inner['default'])}" if inner["default"] else ""))
                clauses += [f"{name}: {self.bounds([bound])}" for bound in inner["bounds"]]
        for kind, inner in map(variant, generics["where_predicates"]):
            if kind == "bound_predicate":
                clauses += [f"{self.type(inner['type'])}: {self.bounds([bound])}" for bound in inner["bounds"]]
            else:
                clauses += [f"{inner['lifetime']}: {other}" for other in inner["outlives"]]
        return listed(parameters, "<", ">"), listed(sorted(set(clauses)), " where ")

    def signature(self, signature):
        def parameter(name, type):
            text = self.type(type)
            return text.replace("Self", "self") if name == "self" else text

        return f"({listed(parameter(*each) for each in signature['inputs'])}){self.output(signature['output'])}"

    def fields(self, name, shape):
        """A note on the fields of a struct or a variant, and a line for each public one."""
        kind, inner = variant(shape)
        if kind == "tuple":
            ids, note = inner, " (..)" if None in inner else " ()"
        elif inner:
            ids, note = inner["fields"], " { .. }" if inner["has_stripped_fields"] else " {}"
        else:
            ids, note = [], ""
        fields = [self.index[id] for id in ids if id is not None]
        return note, [f"{name}.{field['name']}: {self.type(field['inner']['struct_field'])}" for field in fields]

    def impls(self, name, ids):
        automatic = []
        for impl in (self.index[id]["inner"]["impl"] for id in ids):
            trait = impl["trait"] and self.path(impl["trait"])
            if impl["blanket_impl"] or trait in UNSTABLE_TRAITS:
                continue
            parameters, clause = self.generics(impl["generics"])
            if impl["is_synthetic"] and (impl["is_negative"] or trait not in AUTO_TRAITS):
                continue
            if impl["is_synthetic"]:
                automatic.append(trait)
                continue
            header = f"impl{parameters} {f'{trait} for ' if trait else ''}{self.type(impl['for'])}{clause}"
            members = [self.index[id] for id in impl["items"]]
            if trait:
                yield f"{name}: {header}"
                members = [member for member in members if "assoc_type" in member["inner"]]
            for member in members:
                for line in self.lines(f"{name}::{member['name']}", member):
                    yield line + f"  [{header}]" * bool(parameters or trait)
        if automatic:
            yield f"{name}: auto {listed(sorted(automatic))}"

    def lines(self, name, item):
        kind, inner = variant(item["inner"])
        parameters, clause = self.generics(inner["generics"]) if "generics" in inner else ("", "")
        open_ended = " non_exhaustive" * ("non_exhaustive" in json.dumps(item["attrs"]))
        children = []
        if kind == "module":
            yield f"{name}: mod"
        elif kind == "macro":
            yield f"{name}: macro"
        elif kind == "use":
            yield f"{name}: use {self.path({'id': inner['id'], 'path': inner['source'], 'args': None})}"
        elif kind == "function":
            words = "".join(f"{word} " for word in ("const", "async", "unsafe") if inner["header"][f"is_{word}"])
            required = " required" * (not inner["has_body"])
            yield f"{name}:{required} {words}fn{parameters}{self.signature(inner['sig'])}{clause}"
        elif kind in ("constant", "assoc_const"):
            required = " required" * (kind == "assoc_const" and inner["value"] is None)
            yield f"{name}:{required} const {self.type(inner['type'])}"
        elif kind in ("type_alias", "assoc_type"):
            value = f" = {self.type(inner['type'])}" if inner["type"] else ""
            yield f"{name}: type{parameters}{value}{clause}"
        elif kind in ("struct", "variant"):
            note, fields = self.fields(name, inner["kind"])
            yield f"{name}:{open_ended} {kind}{parameters}{note}{clause}"
            yield from fields
        elif kind == "enum":
            yield f"{name}:{open_ended} enum{parameters}{clause}"
            children = inner["variants"]
        elif kind == "trait":
            bounds = f": {self.bounds(inner['bounds'])}" if inner["bounds"] else ""
            yield f"{name}: {'unsafe ' * inner['is_unsafe']}trait{parameters}{bounds}{clause}"
            yield from self.impls(name, inner["implementations"])
            children = inner["items"]
        else:
            raise SystemExit(f"rustdoc wrote a kind of item that this script does not know: {kind}")
        for child in (self.index[id] for id in children):
            yield from self.lines(f"{name}::{child['name']}", child)
        if kind in ("struct", "enum"):
            yield from self.impls(name, inner["impls"])


def cargo(*arguments, **environment):
    command = ["cargo", *arguments]
    return subprocess.run(command, env=os.environ | environment, stdout=subprocess.PIPE, check=True).stdout


def api(package, features, target):
    crate = package.replace("-", "_")
    # Cargo judges freshness by the HTML pages, so a cfg that is new each time makes it run rustdoc.
    cargo("rustdoc", "--quiet", "--locked", "--lib", "--package", package, "--no-default-features",
          "--features", features, "--", f"--cfg=run_{time.time_ns()}", RUSTDOC=os.path.abspath(".ci/rustdoc-json"))
    with open(f"{target}/doc/{crate}.json", encoding="utf-8") as file:
        crate = Crate(json.load(file))
    return {line for name, item in crate.exports for line in crate.lines(name, item)}


def main():
    os.chdir(os.path.join(os.path.dirname(os.path.abspath(__file__)), ".."))
    workspace = json.loads(cargo("metadata", "--no-deps", "--format-version=1"))
    print("# The public API. `.ci/stages/api --write` writes this file, and CI compares it.")
    for package in sorted(workspace["packages"], key=lambda package: package["name"]):
        if package["publish"] == []:
            continue
        features = sorted(set(package["features"]) - {"default"})
        seen = set()
        # Headings are released lines too, so `c`, which came later, does not join the first set.
        sets = [[name for name in features if name != "c"], features]
        for chosen in dict.fromkeys(["", *features, *map(",".join, sets)]):
            new = api(package["name"], chosen, workspace["target_directory"]) - seen
            seen |= new
            if new:
                print(f"\n## {package['name']}{f' with {chosen}' if chosen else ''}", *sorted(new), sep="\n")


main()
