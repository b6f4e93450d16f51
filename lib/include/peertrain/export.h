#pragma once

// Marks what the shared library exports; all else in it is hidden.
#define PEERTRAIN_EXPORT __attribute__((visibility("default")))
