/* Prints the registered GPU solvers on one line and the listed targets on the next. */
#include <stdio.h>

#include "kernels/solver.h"

int main(void)
{
    for (int i = 0; fg_solver_at(i); i++)
        if (fg_solver_at(i)->gpu)
            printf("%s ", fg_solver_at(i)->name);
    putchar('\n');
    for (int i = 0; fg_target_listed(i); i++)
        printf("%s ", fg_target_listed(i));
    putchar('\n');
    return 0;
}
