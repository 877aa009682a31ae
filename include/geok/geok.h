/* geok: CUDA kernels for LLM training and serving, compiled on first use. This header includes all
 * the others except dlpack.h. */
#ifndef GEOK_H
#define GEOK_H

#include "base.h"
#include "device.h"
#include "exec.h"
#include "kernel.h"
#include "log.h"
#include "runtime.h"
#include "tensor.h"

#include "kv_append.h"
#include "paged_attention.h"
#include "policy_loss.h"
#include "reverse_kl.h"
#include "rmsnorm.h"
#include "smooth_l1_loss.h"
#include "token_logprobs.h"
#include "token_loss.h"

#endif
