"""Prints docs/options.md from the options' declarations."""

import itertools

from litesmith.cli.flags import help_of
from litesmith.driver.options import all_options

HEAD = """# Options

Each option is a flag of `litesmith convert` and a keyword of [`litesmith.convert`](python.md). These two say the same:

```sh
litesmith convert examples/shapes -o shapes.tflite --quantize weights --per-tensor
```

```python
import litesmith

litesmith.convert("examples/shapes", quantize="weights", per_channel=False).save("shapes.tflite")
```

A flag marked ... may be repeated, and its keyword takes a list. `tools/write_options_page.py` writes this page."""


def row(option):
    flag, keyword = option.flag, option.flag.keyword
    if option.item is bool:
        keyword += f"={not option.default}"
    value = f" {flag.metavar}" if flag.metavar else ""
    repeats = " ..." if flag.repeats or (option.is_list and not flag.parse) else ""
    choices = "; one of " + ", ".join(f"`{choice}`" for choice in option.choices) if option.choices else ""
    cells = f"`{flag.name}{value}`{repeats}", f"`{keyword}`", help_of(option) + choices
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


print(HEAD)
for group, options in itertools.groupby(all_options(), lambda option: option.flag.group):
    print(f"\n## {group[0].upper()}{group[1:]}\n\n| flag | keyword | meaning |\n|---|---|---|")
    print(*map(row, options), sep="\n")
