// Recording is not implemented. These declarations only let pyk4a compile.
#pragma once
#include <k4a/k4a.h>

typedef struct StubRecord *k4a_record_t;

K4A_UNSUPPORTED(k4a_record_close)
K4A_UNSUPPORTED(k4a_record_create)
K4A_UNSUPPORTED(k4a_record_flush)
K4A_UNSUPPORTED(k4a_record_write_capture)
K4A_UNSUPPORTED(k4a_record_write_header)
