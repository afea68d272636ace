"""Importing this makes torchvision's transforms importable, whichever build of PyTorch is installed.

PyPI's torchvision does not load its operators beside the CPU build, and then breaks the libraries that look for it. So
`make test` installs it into a folder of its own, and only interpreters that a test starts import this.
"""

import sys
import types
from pathlib import Path

sys.path.append(str(Path(sys.prefix, "torchvision")))
for name in ("torchvision._autograd_registrations", "torchvision._meta_registrations"):
    sys.modules[name] = types.ModuleType(name)
