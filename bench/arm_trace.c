// A QEMU plugin that prints the blocks that one call of a function executes, then ends the program.
//
//     -plugin arm_trace.so,entry=OFFSET,call=N
//
// Each line has a block's offset in the program, and its number of instructions.

#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

// QEMU's packages have no header. This is the part of version 1 (QEMU 6 to 8) that is used here.
struct translation;
const int qemu_plugin_version = 1;
uint64_t qemu_plugin_start_code(void);
uint64_t qemu_plugin_tb_vaddr(const struct translation *);
size_t qemu_plugin_tb_n_insns(const struct translation *);
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t, void (*)(uint64_t, struct translation *));
void qemu_plugin_register_vcpu_tb_exec_cb(struct translation *, void (*)(unsigned, void *), int,
                                          void *);

struct block {
    uint64_t offset, instructions;
};

static uint64_t entry, calls_left;

static void executed(unsigned cpu, void *data) {
    static _Thread_local uint64_t after_previous, return_address;
    static _Thread_local bool tracing;
    const struct block *block = data;
    (void)cpu;
    if (block->offset == entry && --calls_left == 0) {
        tracing = true;
        return_address = after_previous;  // The previous block ended with the call.
    }
    if (tracing && block->offset == return_address) {
        fflush(stdout);
        _Exit(0);
    }
    if (tracing) printf("%" PRIu64 " %" PRIu64 "\n", block->offset, block->instructions);
    after_previous = block->offset + 4 * block->instructions;
}

static void translated(uint64_t plugin, struct translation *translation) {
    struct block *block = malloc(sizeof *block);
    (void)plugin;
    block->offset = qemu_plugin_tb_vaddr(translation) - qemu_plugin_start_code();
    block->instructions = qemu_plugin_tb_n_insns(translation);
    qemu_plugin_register_vcpu_tb_exec_cb(translation, executed, 0, block);
}

int qemu_plugin_install(uint64_t plugin, const void *info, int count, char **arguments) {
    (void)info;
    qemu_plugin_register_vcpu_tb_trans_cb(plugin, translated);
    return count != 2 || sscanf(arguments[0], "entry=%" SCNu64, &entry) != 1 ||
           sscanf(arguments[1], "call=%" SCNu64, &calls_left) != 1;
}
