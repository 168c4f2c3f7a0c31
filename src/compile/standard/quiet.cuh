// libcu++ and many sources define the standard macros too, to the same values in other words.
#pragma once

#pragma nv_diag_suppress 47
