"""ptxas cannot parse a file name that holds a double quote, however that is escaped."""

import re

_LINE_DIRECTIVE = re.compile(r'^(#line \d+ ")(.*)"', re.MULTILINE)


def file_name(file: str) -> str:
    return file.replace('"', "%22")


def source(code: str) -> str:
    """C++, with such names changed in its `#line` directives."""

    def change(line: re.Match[str]) -> str:
        return line[1] + file_name(re.sub(r'\\"|\\042', '"', line[2])) + '"'

    return _LINE_DIRECTIVE.sub(change, code)
