// Included at the top of the struct that holds a kernel's second copy: it gives the instrumenter's macros
// their meaning in the screen (screen.hpp), and the struct its members.

#undef PKDB_ENTER_KERNEL
#undef PKDB_ENTER
#undef PKDB_KEEP
#undef PKDB_REBIND
#undef PKDB_AT
#undef PKDB_LEAVE
#undef PKDB_ROUND
#undef PKDB_ARRAY
#undef PKDB_NUMBER
#undef PKDB_ASSIGNED
#undef PKRT_DIVISOR

#define PKDB_ENTER_KERNEL(...)
#define PKDB_ENTER(...)
#define PKDB_KEEP(...)
#define PKDB_REBIND(...)
#define PKDB_AT(...)
#define PKDB_LEAVE(...)
#define PKDB_ROUND() \
  if (pkdb_screen.ends_loop()) break
#define PKDB_ARRAY(check, live, access, ...) \
  ::pkdb::probe::sieve<::pkdb::probe::Access::access>(pkdb_screen, __VA_ARGS__)
#define PKDB_NUMBER(check, live, ...) pkdb_screen.note(__VA_ARGS__)
#define PKDB_ASSIGNED(check, live, ...) ::pkdb::probe::note_variable(pkdb_screen, __VA_ARGS__)
#define PKRT_DIVISOR(...) pkdb_screen.divisor(__VA_ARGS__)

using Runner = ::pkdb::probe::ScreeningRunner<Screened>;
::pkdb::probe::Screen pkdb_screen;
