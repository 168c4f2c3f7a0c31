// Telling whether lists and dictionaries still hold the same objects, which Python does too slowly for each
// step of an optimizer.
#pragma once

#include "keywords.hpp"

namespace kiln::python {

/// Returns the address of each item of the `containers`, as bytes. A dictionary's items are its values, and
/// anything but a dictionary, a list or a tuple has none.
Object addresses_in(Keywords& given);

}  // namespace kiln::python
