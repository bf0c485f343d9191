// A chain is a run of cheap instructions on one float type. Loads may come between them, since the
// chain runs only when its last instruction is reached.
#include "targets/host/strip_chain.h"

#include <string.h>

#include "base/dtype.h"
#include "base/status.h"

// Each instruction takes at most a prefetch, a load, its action and a store.
enum { MOST_LINKS = 4 * (PN_MAX_FUSED_NODES + 1) + 2, NONE = -1 };

typedef struct linker {
    pn_plan *plan;
    pn_instruction *code;
    int written; // the instruction that may store straight into a write's destination
    int held;    // the instruction whose result is in the registers
    int readers[PN_MAX_INSTRUCTIONS]; // of each result's memory
    int link_count;
    pn_link links[MOST_LINKS];
} linker;

static const pn_value *node_of(const linker *l, int instruction) {
    return l->plan->graph->nodes[l->code[instruction].node];
}

static bool is_linked_map(pn_map_op op) {
#define IS_OP(OP, ...) op == PN_##OP ||
    return PN_LINKED_MAPS(IS_OP, , ) op == PN_SELECT;
}

// The float type that a chain would compute an instruction in, or PN_BOOL if none can.
static pn_dtype chain_dtype(const linker *l, int instruction) {
    if (l->code[instruction].opcode != PN_APPLY) return PN_BOOL;
    const pn_value *node = node_of(l, instruction);
    pn_dtype from = node->operands[node->operand_count - 1]->dtype, to = node->dtype;
    if (node->primitive == PN_MAP)
        return PN_ON_FLOATS >> from & 1 && is_linked_map(node->variant) ? from : PN_BOOL;
    if (node->primitive != PN_CONVERT) return PN_BOOL;
    if (from == PN_BOOL && PN_ON_FLOATS >> to & 1) return to;
    return (pn_is_half(from) && to == PN_F32) || (from == PN_F32 && pn_is_half(to)) ? PN_F32
                                                                                    : PN_BOOL;
}

static void add_link(linker *l, int action, int operand, int bools) {
    int bytes = operand == NONE ? 0 : l->code[operand].element_bytes;
    l->links[l->link_count++] =
        (pn_link){(int16_t)action, (int16_t)operand, (int16_t)bytes, (int16_t)bools};
}

static void add_move(linker *l, int action, int operand) {
    add_link(l, action + (int)node_of(l, operand)->dtype, operand, NONE);
}

// An input that is held already need not be read from memory.
static void hold(linker *l, int input) {
    if (l->held == input)
        l->readers[input]--;
    else
        add_move(l, PN_LINK_LOAD, input);
    l->held = input;
}

static void link_map(linker *l, int instruction, pn_map_op op) {
    const pn_instruction *x = &l->code[instruction];
    int first = x->inputs[op == PN_SELECT], second = x->inputs[x->input_count - 1];
    int bools = op == PN_SELECT ? x->inputs[0] : pn_is_comparison(op) ? instruction : NONE;
    bool is_swapped = first != second && l->held == second;
    hold(l, is_swapped ? second : first);
    if (x->input_count == 1) {
        add_link(l, op, NONE, NONE);
    } else if (op == PN_MUL && first == second) {
        l->readers[first]--;
        add_link(l, PN_LINK_SQUARE, NONE, NONE);
    } else {
        add_link(l, (int)op + (is_swapped ? PN_LINK_SWAPPED : 0), is_swapped ? first : second,
                 bools);
    }
}

static void link_instruction(linker *l, int instruction, int last) {
    const pn_value *node = node_of(l, instruction);
    const pn_instruction *x = &l->code[instruction];
    if (x->prefetches >= 0 && x->prefetches <= last)
        add_link(l, PN_LINK_PREFETCH, x->prefetches, NONE);
    else if (x->prefetches >= 0 && l->code[x->prefetches].prefetches < 0)
        l->code[x->prefetches].prefetches = x->prefetches; // the chain will not know its address
    if (node->primitive == PN_MAP)
        link_map(l, instruction, node->variant);
    else
        hold(l, x->inputs[0]);
    if (node->dtype != PN_BOOL) add_move(l, PN_LINK_STORE, instruction);
    if (PN_ON_FLOATS >> node->dtype & 1) l->held = instruction;
}

static bool is_needless(const linker *l, const pn_link *link) {
    return link->action >= PN_LINK_STORE && link->action < PN_LINK_SQUARE &&
           l->readers[link->operand] == 0 && !l->code[link->operand].is_stored;
}

static pn_status make_chain(linker *l, int first, int last, pn_dtype dtype) {
    l->held = NONE;
    l->link_count = 0;
    if (last == l->written) add_link(l, PN_LINK_PREFETCH, last, NONE);
    for (int i = first; i <= last; i++) {
        l->code[i].chain_start = first;
        if (pn_is_load(&l->code[i])) continue;
        link_instruction(l, i, last);
        l->code[i].opcode = PN_CHAINED;
        l->code[i].chain = NULL;
    }
    add_link(l, PN_LINK_END, NONE, NONE);
    pn_chain *chain = pn_arena_allocate(&l->plan->arena, 1,
                                        sizeof *chain + (size_t)l->link_count * sizeof(pn_link));
    if (!chain) return PN_OUT_OF_MEMORY;
    chain->loop = PN_ISA_SELECT(pn_chain_loops)->run[dtype];
    for (int i = 0, kept = 0; i < l->link_count; i++)
        if (!is_needless(l, &l->links[i])) chain->links[kept++] = l->links[i];
    l->code[last].chain = chain;
    return PN_OK;
}

pn_status pn_chain_instructions(pn_plan *plan, pn_instruction *code, int count, int result,
                                bool is_written) {
    linker l; // too large to clear for every step
    l.plan = plan;
    l.code = code;
    l.written = is_written ? result : NONE;
    memset(l.readers, 0, (size_t)count * sizeof(int));
    l.readers[result]++;
    for (int i = 0; i < count; i++)
        for (int j = 0; j < code[i].input_count; j++)
            l.readers[code[i].inputs[j]]++;
    for (int first = 0, last = 0; first < count; first = ++last) {
        pn_dtype dtype = chain_dtype(&l, first);
        if (dtype == PN_BOOL) continue;
        for (int i = first + 1; i < count && (pn_is_load(&code[i]) || chain_dtype(&l, i) == dtype);
             i++)
            if (!pn_is_load(&code[i])) last = i;
        if (last > first) PN_TRY(make_chain(&l, first, last, dtype));
    }
    return PN_OK;
}
