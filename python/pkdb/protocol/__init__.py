"""Every message between pkdb's processes. These declarations are the Python types, and the reference.

The build makes the C++ types from them (scripts/generate_protocol.py), in `pkdb::protocol::MODULE`. The
formats are internal: both ends always come from one install.

A link is a stream socket with one JSON object a line (src/support/link.hpp, common/link.py). Every message
has a `type`. A request is answered by one `reply`, which holds `error`, a message for the user, if it has
failed. Neither side sends a second request before the reply to its first. Files are absolute paths with
symbolic links resolved, unless they are only shown.

| Declared as | In C++ |
|---|---|
| A `TypedDict` | A struct. A key with one `Literal` value, such as `type`, is a constant: `kType`. |
| `NotRequired[T]` or `T | None` | `std::optional<T>`. An empty one is left out, or is null. |
| A named `Literal` of several strings | An `enum class`, with `name_of` |
| A named union of `TypedDict`s | A `std::variant`, told apart by constants, else by required keys |
| `list`, `dict[str, T]`, `tuple` | `std::vector`, `std::map`, `std::tuple` |
| `Annotated[T, "NAME"]` | The C++ type NAME |
| A module's `REPLIES`, from requests to their replies | The request's `Reply` |

Import these modules under `TYPE_CHECKING`, since the program's start waits for whatever the agent imports.
"""
