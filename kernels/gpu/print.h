/* Prints a problem's slots and exprs as the C++ that device/expression.h expects. */
#pragma once

#include "kernels/problem.h"

void fg_print_problem(const fg_problem *problem, fg_text *text);
