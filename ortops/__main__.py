import sys

from ortops._cli import main

sys.exit(main())
