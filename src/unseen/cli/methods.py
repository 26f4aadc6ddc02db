import inspect
import json
from typing import Annotated, Any

import typer

from unseen.cli.flags import Json


def methods(
    name: Annotated[str | None, typer.Argument(help="Show this method's options.")] = None,
    as_json: Json = False,
) -> None:
    """List the methods, or describe one."""
    from unseen.learners.learner import Family
    from unseen.learners.registry import AUTO, method_names, split_recipe

    if name is None:
        names = [*method_names(), AUTO]
    else:
        names = [AUTO] if name.lower() == AUTO else split_recipe(name)
    described = [_AUTO if each == AUTO else _describe(each) for each in names]
    if as_json:
        print(json.dumps(described, indent=2))
    elif name is None:
        for family in [_AUTO["family"], *(family.value for family in Family)]:
            if members := [method for method in described if method["family"] == family]:
                print(family)
                print(*(f"  {each['name']:<14} {each['summary']}" for each in members), sep="\n")
                print()
        print(
            "Start with auto, and try swad if you fine-tune. `unseen compare` says what beats erm."
        )
        print("Join methods with +. `unseen methods NAME` shows one's options.")
    else:
        print("\n\n".join(map(_page, described)))


_AUTO = {
    "name": "auto",
    "family": "Start here",
    "summary": "The best recipe known for the preset, chosen by holding out source domains.",
    "paper": "None: it chooses among the other methods",
    "needs": [],
    "options": {},
}


def _describe(name: str) -> dict[str, Any]:
    from unseen.learners.options import describe_options
    from unseen.learners.registry import method_class

    method = method_class(name)
    options = describe_options(method.options_class())
    for key, details in options.items():
        details["presets"] = {p: v[key] for p, v in method.preset_options.items() if key in v}
    return {
        "name": name,
        "family": method.family.value,
        "summary": inspect.cleandoc(method.__doc__ or "").partition("\n")[0],
        "paper": method.paper,
        "needs": sorted(need.value for need in method.needs),
        "options": options,
    }


def _page(method: dict[str, Any]) -> str:
    lines = [f"{method['name']}: {method['summary']}", f"Paper: {method['paper']}"]
    if method["needs"]:
        lines.append(f"Needs: {', '.join(method['needs'])}")
    for key, details in method["options"].items():
        more = [f"{value} under {preset}" for preset, value in details["presets"].items()]
        more += [f"searched in {details['search']}"] if details["search"] else []
        aside = f"  ({'; '.join(more)})" if more else ""
        lines.append(f"\n  {method['name']}.{key} = {details['default']}{aside}")
        lines.append(f"      {details['meaning']}")
    return "\n".join(lines)
