# scripts/operation_stubs.py writes this file from the operations' declarations.

from collections.abc import Mapping, Sequence
from typing import Any, Literal, Protocol, SupportsIndex

from kiln._lists import Counters as Counters
from kiln._lists import TensorList as TensorList

class _Array(Protocol):
    def __dlpack_device__(self) -> Any: ...

__all__ = [
    "Counters",
    "TensorList",
    "adagrad",
    "adam",
    "adam_undo",
    "add",
    "attention",
    "attention_backward",
    "attention_decode",
    "axpby",
    "batch_norm",
    "batch_norm_apply",
    "batch_norm_backward",
    "batch_norm_backward_apply",
    "batch_norm_backward_reduce",
    "batch_norm_merge",
    "batch_norm_statistics",
    "bottleneck",
    "bottleneck_backward",
    "cast",
    "check_finite",
    "clip_by_norm",
    "conv2d",
    "conv2d_backward",
    "convert",
    "copy",
    "cross_entropy",
    "cross_entropy_backward",
    "decode_linear",
    "dropout",
    "embedding",
    "embedding_backward",
    "flatten",
    "focal_loss",
    "geglu",
    "geglu_backward",
    "group_norm",
    "group_norm_backward",
    "halo_exchange",
    "index_multiply",
    "index_multiply_backward",
    "index_multiply_double_backward",
    "kept_magnitude",
    "lamb",
    "lamb_apply",
    "lamb_updates",
    "layer_norm",
    "layer_norm_backward",
    "linear",
    "linear_backward",
    "linear_gelu_linear",
    "linear_gelu_linear_backward",
    "list_norm",
    "load_tensors",
    "map",
    "matmul",
    "mlp",
    "mlp_backward",
    "neighbour_exchange",
    "novograd",
    "rms_norm",
    "rms_norm_backward",
    "rope",
    "rope_and_cache",
    "rope_backward",
    "sample",
    "save_tensors",
    "scale",
    "score_permutations",
    "score_swaps",
    "search_permutation",
    "sgd",
    "softmax",
    "softmax_backward",
    "swiglu",
    "swiglu_backward",
    "transducer_joint",
    "transducer_joint_backward",
    "transducer_loss",
    "transducer_loss_backward",
    "update_loss_scale",
]

def layer_norm(
    x: _Array,
    weight: _Array | None = None,
    bias: _Array | None = None,
    *,
    y: _Array | bool | None = None,
    mean: _Array | bool | None = None,
    rstd: _Array | bool | None = None,
    residual: _Array | None = None,
    sum: _Array | bool | None = None,
    eps: float = 1e-05,
    axes: int = 0,
    stream: object = None,
) -> Any:
    """Layer norm over trailing axes.

    Args:
        x: [rows..., cols...] of float32/float16/bfloat16. Is read.
        weight: [cols...] of float32/float16/bfloat16. Is read.
        bias: [cols...] of float32/float16/bfloat16. Is read.
        y: [rows..., cols...] of float32/float16/bfloat16. Is written.
        mean: [rows...] of float32. Is written.
        rstd: [rows...] of float32. Is written.
        residual: [rows..., cols...] of float32/float16/bfloat16. Is read.
        sum: [rows..., cols...] of float32/float16/bfloat16. Is written.
        eps: A float.
        axes: An int.
    """

def rms_norm(
    x: _Array,
    weight: _Array | None = None,
    *,
    y: _Array | bool | None = None,
    rstd: _Array | bool | None = None,
    residual: _Array | None = None,
    sum: _Array | bool | None = None,
    eps: float = 1e-05,
    axes: int = 0,
    stream: object = None,
) -> Any:
    """RMS norm over trailing axes.

    Args:
        x: [rows..., cols...] of float32/float16/bfloat16. Is read.
        weight: [cols...] of float32/float16/bfloat16. Is read.
        y: [rows..., cols...] of float32/float16/bfloat16. Is written.
        rstd: [rows...] of float32. Is written.
        residual: [rows..., cols...] of float32/float16/bfloat16. Is read.
        sum: [rows..., cols...] of float32/float16/bfloat16. Is written.
        eps: A float.
        axes: An int.
    """

def layer_norm_backward(
    dy: _Array,
    x: _Array | None = None,
    weight: _Array | None = None,
    bias: _Array | None = None,
    y: _Array | None = None,
    mean: _Array | None = None,
    rstd: _Array | None = None,
    *,
    dx: _Array | bool | None = None,
    dweight: _Array | bool | None = None,
    dbias: _Array | bool | None = None,
    dsum: _Array | None = None,
    eps: float = 1e-05,
    axes: int = 0,
    workspace: _Array | None = None,
    accumulate: bool = False,
    stream: object = None,
) -> Any:
    """The gradients of layer_norm.

    Args:
        dy: [rows..., cols...] of float32/float16/bfloat16. Is read.
        x: [rows..., cols...] of float32/float16/bfloat16. Is read.
        weight: [cols...] of float32/float16/bfloat16. Is read.
        bias: [cols...] of float32/float16/bfloat16. Is read.
        y: [rows..., cols...] of float32/float16/bfloat16. Is read.
        mean: [rows...] of float32. Is read.
        rstd: [rows...] of float32. Is read.
        dx: [rows..., cols...] of float32/float16/bfloat16. Is written.
        dweight: [cols...] of float32/float16/bfloat16. Is updated.
        dbias: [cols...] of float32/float16/bfloat16. Is updated.
        dsum: [rows..., cols...] of float32/float16/bfloat16. Is read.
        eps: A float.
        axes: An int.
        workspace: Scratch memory. By default the arrays' library allocates it.
        accumulate: A bool.
    """

def rms_norm_backward(
    dy: _Array,
    x: _Array | None = None,
    weight: _Array | None = None,
    y: _Array | None = None,
    rstd: _Array | None = None,
    *,
    dx: _Array | bool | None = None,
    dweight: _Array | bool | None = None,
    dsum: _Array | None = None,
    eps: float = 1e-05,
    axes: int = 0,
    workspace: _Array | None = None,
    accumulate: bool = False,
    stream: object = None,
) -> Any:
    """The gradients of rms_norm.

    Args:
        dy: [rows..., cols...] of float32/float16/bfloat16. Is read.
        x: [rows..., cols...] of float32/float16/bfloat16. Is read.
        weight: [cols...] of float32/float16/bfloat16. Is read.
        y: [rows..., cols...] of float32/float16/bfloat16. Is read.
        rstd: [rows...] of float32. Is read.
        dx: [rows..., cols...] of float32/float16/bfloat16. Is written.
        dweight: [cols...] of float32/float16/bfloat16. Is updated.
        dsum: [rows..., cols...] of float32/float16/bfloat16. Is read.
        eps: A float.
        axes: An int.
        workspace: Scratch memory. By default the arrays' library allocates it.
        accumulate: A bool.
    """

def softmax(
    x: _Array,
    *,
    y: _Array | bool | None = None,
    mask: _Array | None = None,
    scale: float = 1.0,
    causal: bool = False,
    dropout: float = 0.0,
    seed: int = 0,
    offset: int = 0,
    random_state: _Array | None = None,
    dropped: _Array | bool | None = None,
    stream: object = None,
) -> Any:
    """Scaled softmax along the last axis.

    Args:
        x: [rows..., cols] of float32/float16/bfloat16. Is read.
        y: [rows..., cols] of float32/float16/bfloat16. Is written.
        mask: [mask_rows..., cols] of float32/float16/bfloat16/uint8. Is read.
        scale: A float.
        causal: A bool.
        dropout: A float.
        seed: An int.
        offset: An int.
        random_state: [2] of int64. Is read.
        dropped: [rows..., cols] of float32/float16/bfloat16. Is written.
    """

def softmax_backward(
    dy: _Array,
    y: _Array,
    *,
    dx: _Array | bool | None = None,
    scale: float = 1.0,
    causal: bool = False,
    dropout: float = 0.0,
    seed: int = 0,
    offset: int = 0,
    random_state: _Array | None = None,
    stream: object = None,
) -> Any:
    """The gradient of softmax.

    Args:
        dy: [rows..., cols] of float32/float16/bfloat16. Is read.
        y: [rows..., cols] of float32/float16/bfloat16. Is read.
        dx: [rows..., cols] of float32/float16/bfloat16. Is written.
        scale: A float.
        causal: A bool.
        dropout: A float.
        seed: An int.
        offset: An int.
        random_state: [2] of int64. Is read.
    """

def cross_entropy(
    logits: _Array,
    labels: _Array,
    *,
    loss: _Array | bool | None = None,
    logsumexp: _Array | bool | None = None,
    dlogits: _Array | bool | None = None,
    dloss: _Array | None = None,
    scale: float = 1.0,
    smoothing: float = 0.0,
    ignore_label: int = -100,
    status: _Array | None = None,
    classes: int = 0,
    mean: _Array | bool | None = None,
    count: _Array | bool | None = None,
    stream: object = None,
) -> Any:
    """Cross entropy with label smoothing, and optionally its gradient.

    Args:
        logits: [rows..., cols] of float32/float16/bfloat16. Is read.
        labels: [rows...] of int64. Is read.
        loss: [rows...] of float32. Is written.
        logsumexp: [rows...] of float32. Is written.
        dlogits: [rows..., cols] of float32/float16/bfloat16. Is written.
        dloss: [rows...] of float32. Is read.
        scale: A float.
        smoothing: A float.
        ignore_label: An int.
        status: One int32 on the GPU.
        classes: An int.
        mean: [1] of float32. Is written.
        count: [1] of float32. Is written.
    """

def cross_entropy_backward(
    logits: _Array,
    labels: _Array,
    logsumexp: _Array,
    *,
    dlogits: _Array | bool | None = None,
    dloss: _Array | None = None,
    scale: float = 1.0,
    smoothing: float = 0.0,
    ignore_label: int = -100,
    status: _Array | None = None,
    classes: int = 0,
    count: _Array | None = None,
    stream: object = None,
) -> Any:
    """The gradient of cross_entropy, from its log-sum-exp.

    Args:
        logits: [rows..., cols] of float32/float16/bfloat16. Is read.
        labels: [rows...] of int64. Is read.
        logsumexp: [rows...] of float32. Is read.
        dlogits: [rows..., cols] of float32/float16/bfloat16. Is written.
        dloss: [rows...] of float32. Is read.
        scale: A float.
        smoothing: A float.
        ignore_label: An int.
        status: One int32 on the GPU.
        classes: An int.
        count: [1] of float32. Is read.
    """

def focal_loss(
    logits: _Array,
    labels: _Array,
    count: _Array,
    *,
    loss: _Array | bool | None = None,
    dlogits: _Array | bool | None = None,
    dloss: _Array | None = None,
    scale: float = 1.0,
    alpha: float = 0.25,
    gamma: float = 2.0,
    smoothing: float = 0.0,
    classes: int = 0,
    status: _Array | None = None,
    workspace: _Array | None = None,
    stream: object = None,
) -> Any:
    """Sigmoid focal loss, its gradient, or both.

    Args:
        logits: [rows..., cols] of float32/float16/bfloat16. Is read.
        labels: [rows...] of int64. Is read.
        count: [1] of float32. Is read.
        loss: [1] of float32. Is written.
        dlogits: [rows..., cols] of float32/float16/bfloat16. Is written.
        dloss: [1] of float32. Is read.
        scale: A float.
        alpha: A float.
        gamma: A float.
        smoothing: A float.
        classes: An int.
        status: One int32 on the GPU.
        workspace: Scratch memory. By default the arrays' library allocates it.
    """

def rope(
    x: _Array,
    *,
    y: _Array | bool | None = None,
    angles: _Array | None = None,
    cos: _Array | None = None,
    sin: _Array | None = None,
    offsets: _Array | None = None,
    pairing: Literal["halves", "interleaved"] = "halves",
    status: _Array | None = None,
    position_ids: _Array | None = None,
    stream: object = None,
) -> Any:
    """Rotary position embedding.

    Args:
        x: [tokens..., heads, features] of float32/float16/bfloat16. Is read.
        y: [tokens..., heads, features] of float32/float16/bfloat16. Is written.
        angles: [positions..., rotated] of float32. Is read.
        cos: [positions..., rotated] of float32/float16/bfloat16. Is read.
        sin: [positions..., rotated] of float32/float16/bfloat16. Is read.
        offsets: [sequences+1] of int32. Is read.
        pairing: One of halves, interleaved.
        status: One int32 on the GPU.
        position_ids: [tokens...] of int32/int64. Is read.
    """

def rope_backward(
    dy: _Array,
    *,
    dx: _Array | bool | None = None,
    angles: _Array | None = None,
    cos: _Array | None = None,
    sin: _Array | None = None,
    offsets: _Array | None = None,
    pairing: Literal["halves", "interleaved"] = "halves",
    status: _Array | None = None,
    position_ids: _Array | None = None,
    stream: object = None,
) -> Any:
    """The gradient of rope.

    Args:
        dy: [tokens..., heads, features] of float32/float16/bfloat16. Is read.
        dx: [tokens..., heads, features] of float32/float16/bfloat16. Is written.
        angles: [positions..., rotated] of float32. Is read.
        cos: [positions..., rotated] of float32/float16/bfloat16. Is read.
        sin: [positions..., rotated] of float32/float16/bfloat16. Is read.
        offsets: [sequences+1] of int32. Is read.
        pairing: One of halves, interleaved.
        status: One int32 on the GPU.
        position_ids: [tokens...] of int32/int64. Is read.
    """

def transducer_joint(
    f: _Array,
    g: _Array,
    frame_counts: _Array,
    label_counts: _Array,
    ends: _Array | None = None,
    h: _Array | bool | None = None,
    passed: _Array | bool | None = None,
    *,
    relu: bool = False,
    dropout: float = 0.0,
    seed: int = 0,
    step: _Array | None = None,
    status: _Array | None = None,
    stream: object = None,
) -> Any:
    """Each frame plus each label's state, with ReLU and dropout.

    Args:
        f: [batch, T, cols] of float32/float16/bfloat16. Is read.
        g: [batch, U+1, cols] of float32/float16/bfloat16. Is read.
        frame_counts: [batch] of int32. Is read.
        label_counts: [batch] of int32. Is read.
        ends: [batch] of int64. Is read.
        h: [cells..., cols] of float32/float16/bfloat16. Is updated.
        passed: [cells..., cols] of uint8. Is updated.
        relu: A bool.
        dropout: A float.
        seed: An int.
        step: [1] of int64. Is read.
        status: One int32 on the GPU.
    """

def transducer_joint_backward(
    dh: _Array,
    frame_counts: _Array,
    label_counts: _Array,
    ends: _Array | None = None,
    *,
    df: _Array | bool | None = None,
    dg: _Array | bool | None = None,
    passed: _Array | None = None,
    dropout: float = 0.0,
    status: _Array | None = None,
    workspace: _Array | None = None,
    stream: object = None,
) -> Any:
    """The gradients of transducer_joint.

    Args:
        dh: [cells..., cols] of float32/float16/bfloat16. Is read.
        frame_counts: [batch] of int32. Is read.
        label_counts: [batch] of int32. Is read.
        ends: [batch] of int64. Is read.
        df: [batch, T, cols] of float32/float16/bfloat16. Is written.
        dg: [batch, U+1, cols] of float32/float16/bfloat16. Is written.
        passed: [cells..., cols] of uint8. Is read.
        dropout: A float.
        status: One int32 on the GPU.
        workspace: Scratch memory. By default the arrays' library allocates it.
    """

def transducer_loss(
    logits: _Array,
    labels: _Array,
    frame_counts: _Array,
    label_counts: _Array,
    ends: _Array | None = None,
    *,
    loss: _Array | bool | None = None,
    lattice: _Array | bool | None = None,
    dlogits: _Array | bool | None = None,
    dloss: _Array | None = None,
    blank: int | None = None,
    scale: float = 1.0,
    log_softmax: bool = True,
    status: _Array | None = None,
    workspace: _Array | None = None,
    stream: object = None,
) -> Any:
    """The RNN-T loss, and optionally its gradient.

    Args:
        logits: [cells..., cols] of float32/float16/bfloat16. Is read.
        labels: [batch, U] of int32. Is read.
        frame_counts: [batch] of int32. Is read.
        label_counts: [batch] of int32. Is read.
        ends: [batch] of int64. Is read.
        loss: [batch] of float32. Is written.
        lattice: [cells..., 8] of float32. Is updated.
        dlogits: [cells..., cols] of float32/float16/bfloat16. Is written.
        dloss: [batch] of float32. Is read.
        blank: An int.
        scale: A float.
        log_softmax: A bool.
        status: One int32 on the GPU.
        workspace: Scratch memory. By default the arrays' library allocates it.
    """

def transducer_loss_backward(
    logits: _Array,
    labels: _Array,
    frame_counts: _Array,
    label_counts: _Array,
    ends: _Array | None = None,
    lattice: _Array | None = None,
    *,
    dlogits: _Array | bool | None = None,
    dloss: _Array | None = None,
    blank: int | None = None,
    scale: float = 1.0,
    log_softmax: bool = True,
    stream: object = None,
) -> Any:
    """The gradient of transducer_loss, from its lattice.

    Args:
        logits: [cells..., cols] of float32/float16/bfloat16. Is read.
        labels: [batch, U] of int32. Is read.
        frame_counts: [batch] of int32. Is read.
        label_counts: [batch] of int32. Is read.
        ends: [batch] of int64. Is read.
        lattice: [cells..., 8] of float32. Is read.
        dlogits: [cells..., cols] of float32/float16/bfloat16. Is written.
        dloss: [batch] of float32. Is read.
        blank: An int.
        scale: A float.
        log_softmax: A bool.
    """

def attention(
    q: _Array,
    k: _Array,
    v: _Array,
    *,
    o: _Array | bool | None = None,
    statistics: _Array | bool | None = None,
    scale: float | None = None,
    causal: bool = False,
    window_left: int | None = None,
    window_right: int | None = None,
    mask: _Array | None = None,
    key_lengths: _Array | None = None,
    query_offsets: _Array | None = None,
    key_offsets: _Array | None = None,
    dropout: float = 0.0,
    seed: int = 0,
    offset: int = 0,
    random_state: _Array | None = None,
    portable: bool = False,
    status: _Array | None = None,
    workspace: _Array | None = None,
    stream: object = None,
) -> Any:
    """Scaled dot-product attention.

    Args:
        q: [queries..., head_size] of float16/bfloat16. Is read.
        k: [keys..., head_size] of float16/bfloat16. Is read.
        v: [keys..., head_size] of float16/bfloat16. Is read.
        o: [queries..., head_size] of float16/bfloat16. Is written.
        statistics: [queries..., 2] of float32. Is written.
        scale: A float.
        causal: A bool.
        window_left: An int.
        window_right: An int.
        mask: [mask_rows..., mask_keys] of float16/bfloat16/uint8. Is read.
        key_lengths: [batch] of int32. Is read.
        query_offsets: [offsets] of int32. Is read.
        key_offsets: [offsets] of int32. Is read.
        dropout: A float.
        seed: An int.
        offset: An int.
        random_state: [2] of int64. Is read.
        portable: A bool.
        status: One int32 on the GPU.
        workspace: Scratch memory. By default the arrays' library allocates it.
    """

def attention_backward(
    d_o: _Array,
    q: _Array,
    k: _Array,
    v: _Array,
    o: _Array,
    statistics: _Array,
    *,
    dq: _Array | bool | None = None,
    dk: _Array | bool | None = None,
    dv: _Array | bool | None = None,
    scale: float | None = None,
    causal: bool = False,
    window_left: int | None = None,
    window_right: int | None = None,
    mask: _Array | None = None,
    key_lengths: _Array | None = None,
    query_offsets: _Array | None = None,
    key_offsets: _Array | None = None,
    dropout: float = 0.0,
    seed: int = 0,
    offset: int = 0,
    random_state: _Array | None = None,
    portable: bool = False,
    unordered: bool = False,
    status: _Array | None = None,
    workspace: _Array | None = None,
    stream: object = None,
) -> Any:
    """The gradients of attention.

    Args:
        d_o: [queries..., head_size] of float16/bfloat16. Is read.
        q: [queries..., head_size] of float16/bfloat16. Is read.
        k: [keys..., head_size] of float16/bfloat16. Is read.
        v: [keys..., head_size] of float16/bfloat16. Is read.
        o: [queries..., head_size] of float16/bfloat16. Is read.
        statistics: [queries..., 2] of float32. Is read.
        dq: [queries..., head_size] of float16/bfloat16. Is written.
        dk: [keys..., head_size] of float16/bfloat16. Is written.
        dv: [keys..., head_size] of float16/bfloat16. Is written.
        scale: A float.
        causal: A bool.
        window_left: An int.
        window_right: An int.
        mask: [mask_rows..., mask_keys] of float16/bfloat16/uint8. Is read.
        key_lengths: [batch] of int32. Is read.
        query_offsets: [offsets] of int32. Is read.
        key_offsets: [offsets] of int32. Is read.
        dropout: A float.
        seed: An int.
        offset: An int.
        random_state: [2] of int64. Is read.
        portable: A bool.
        unordered: A bool.
        status: One int32 on the GPU.
        workspace: Scratch memory. By default the arrays' library allocates it.
    """

def attention_decode(
    q: _Array,
    k: _Array,
    v: _Array,
    lengths: _Array,
    page_table: _Array | None = None,
    *,
    o: _Array | bool | None = None,
    scale: float | None = None,
    window_left: int | None = None,
    status: _Array | None = None,
    workspace: _Array | None = None,
    stream: object = None,
) -> Any:
    """Attention of the latest tokens to a cache of keys and values.

    Args:
        q: [queries..., head_size] of float16/bfloat16. Is read.
        k: [keys..., head_size] of float16/bfloat16. Is read.
        v: [keys..., head_size] of float16/bfloat16. Is read.
        lengths: [batch] of int32. Is read.
        page_table: [batch, most_pages] of int32. Is read.
        o: [queries..., head_size] of float16/bfloat16. Is written.
        scale: A float.
        window_left: An int.
        status: One int32 on the GPU.
        workspace: Scratch memory. By default the arrays' library allocates it.
    """

def matmul(
    a: _Array,
    b: _Array,
    bias: _Array | None = None,
    c: _Array | bool | None = None,
    *,
    transpose_a: bool = False,
    transpose_b: bool = False,
    alpha: float = 1.0,
    beta: float = 0.0,
    activation: Literal["none", "relu", "gelu_tanh", "gelu_erf", "sigmoid", "silu"] = "none",
    accumulation: Literal["f32", "tf32", "f16"] = "f32",
    tune: bool = False,
    fuse: bool = True,
    workspace: _Array | None = None,
    stream: object = None,
) -> Any:
    """Matrix product.

    Args:
        a: [a_batch..., a_rows, a_cols] of float32/float16/bfloat16. Is read.
        b: [b_batch..., b_rows, b_cols] of float32/float16/bfloat16. Is read.
        bias: [n] of float32/float16/bfloat16. Is read.
        c: [batch..., m, n] of float32/float16/bfloat16. Is updated.
        transpose_a: A bool.
        transpose_b: A bool.
        alpha: A float.
        beta: A float.
        activation: One of none, relu, gelu_tanh, gelu_erf, sigmoid, silu.
        accumulation: One of f32, tf32, f16.
        tune: A bool.
        fuse: A bool.
        workspace: Scratch memory. By default the arrays' library allocates it.
    """

def linear(
    x: _Array,
    weight: _Array,
    bias: _Array | None = None,
    *,
    y: _Array | bool | None = None,
    z: _Array | bool | None = None,
    activation: Literal["none", "relu", "gelu_tanh", "gelu_erf", "sigmoid", "silu"] = "none",
    accumulation: Literal["f32", "tf32", "f16"] = "f32",
    tune: bool = False,
    fuse: bool = True,
    workspace: _Array | None = None,
    stream: object = None,
) -> Any:
    """A dense layer, also of mlp and linear_gelu_linear.

    Args:
        x: [rows..., inputs] of float32/float16/bfloat16. Is read.
        weight: [outputs, inputs] of float32/float16/bfloat16. Is read.
        bias: [outputs] of float32/float16/bfloat16. Is read.
        y: [rows..., outputs] of float32/float16/bfloat16. Is written.
        z: [rows..., outputs] of float32/float16/bfloat16. Is written.
        activation: One of none, relu, gelu_tanh, gelu_erf, sigmoid, silu.
        accumulation: One of f32, tf32, f16.
        tune: A bool.
        fuse: A bool.
        workspace: Scratch memory. By default the arrays' library allocates it.
    """

def linear_gelu_linear(
    x: _Array,
    weight1: _Array,
    bias1: _Array | None = None,
    weight2: _Array | None = None,
    bias2: _Array | None = None,
    *,
    z: _Array | bool | None = None,
    hidden: _Array | bool | None = None,
    y: _Array | bool | None = None,
    activation: Literal["none", "relu", "gelu_tanh", "gelu_erf", "sigmoid", "silu"] = "gelu_tanh",
    accumulation: Literal["f32", "tf32", "f16"] = "f32",
    tune: bool = False,
    fuse: bool = True,
    workspace: _Array | None = None,
    stream: object = None,
) -> Any:
    """Two dense layers with GELU between them.

    Args:
        x: [rows..., inputs] of float32/float16/bfloat16. Is read.
        weight1: [hidden, inputs] of float32/float16/bfloat16. Is read.
        bias1: [hidden] of float32/float16/bfloat16. Is read.
        weight2: [outputs, hidden] of float32/float16/bfloat16. Is read.
        bias2: [outputs] of float32/float16/bfloat16. Is read.
        z: [rows..., hidden] of float32/float16/bfloat16. Is written.
        hidden: [rows..., hidden] of float32/float16/bfloat16. Is written.
        y: [rows..., outputs] of float32/float16/bfloat16. Is written.
        activation: One of none, relu, gelu_tanh, gelu_erf, sigmoid, silu.
        accumulation: One of f32, tf32, f16.
        tune: A bool.
        fuse: A bool.
        workspace: Scratch memory. By default the arrays' library allocates it.
    """

def mlp(
    x: _Array,
    *,
    layers: Sequence[Mapping[str, object]],
    accumulation: Literal["f32", "tf32", "f16"] = "f32",
    tune: bool = False,
    fuse: bool = True,
    workspace: _Array | None = None,
    stream: object = None,
) -> Any:
    """Any number of dense layers.

    Args:
        x: [rows..., inputs] of float32/float16/bfloat16. Is read.
        layers: A dict for each, with the keys weight, bias, y, z, dweight, dbias, activation.
        accumulation: One of f32, tf32, f16.
        tune: A bool.
        fuse: A bool.
        workspace: Scratch memory. By default the arrays' library allocates it.
    """

def linear_backward(
    dy: _Array,
    x: _Array | None = None,
    weight: _Array | None = None,
    y: _Array | None = None,
    z: _Array | None = None,
    *,
    dx: _Array | bool | None = None,
    dweight: _Array | bool | None = None,
    dbias: _Array | bool | None = None,
    activation: Literal["none", "relu", "gelu_tanh", "gelu_erf", "sigmoid", "silu"] = "none",
    accumulate: bool = False,
    accumulation: Literal["f32", "tf32", "f16"] = "f32",
    tune: bool = False,
    fuse: bool = True,
    workspace: _Array | None = None,
    stream: object = None,
) -> Any:
    """The gradients of linear.

    Args:
        dy: [rows..., outputs] of float32/float16/bfloat16. Is read.
        x: [rows..., inputs] of float32/float16/bfloat16. Is read.
        weight: [outputs, inputs] of float32/float16/bfloat16. Is read.
        y: [rows..., outputs] of float32/float16/bfloat16. Is read.
        z: [rows..., outputs] of float32/float16/bfloat16. Is read.
        dx: [rows..., inputs] of float32/float16/bfloat16. Is written.
        dweight: [outputs, inputs] of float32/float16/bfloat16. Is updated.
        dbias: [outputs] of float32/float16/bfloat16. Is updated.
        activation: One of none, relu, gelu_tanh, gelu_erf, sigmoid, silu.
        accumulate: A bool.
        accumulation: One of f32, tf32, f16.
        tune: A bool.
        fuse: A bool.
        workspace: Scratch memory. By default the arrays' library allocates it.
    """

def linear_gelu_linear_backward(
    dy: _Array,
    x: _Array | None = None,
    weight1: _Array | None = None,
    weight2: _Array | None = None,
    z: _Array | None = None,
    hidden: _Array | None = None,
    *,
    dx: _Array | bool | None = None,
    dweight1: _Array | bool | None = None,
    dbias1: _Array | bool | None = None,
    dweight2: _Array | bool | None = None,
    dbias2: _Array | bool | None = None,
    activation: Literal["none", "relu", "gelu_tanh", "gelu_erf", "sigmoid", "silu"] = "gelu_tanh",
    accumulate: bool = False,
    accumulation: Literal["f32", "tf32", "f16"] = "f32",
    tune: bool = False,
    fuse: bool = True,
    workspace: _Array | None = None,
    stream: object = None,
) -> Any:
    """The gradients of linear_gelu_linear.

    Args:
        dy: [rows..., outputs] of float32/float16/bfloat16. Is read.
        x: [rows..., inputs] of float32/float16/bfloat16. Is read.
        weight1: [hidden, inputs] of float32/float16/bfloat16. Is read.
        weight2: [outputs, hidden] of float32/float16/bfloat16. Is read.
        z: [rows..., hidden] of float32/float16/bfloat16. Is read.
        hidden: [rows..., hidden] of float32/float16/bfloat16. Is read.
        dx: [rows..., inputs] of float32/float16/bfloat16. Is written.
        dweight1: [hidden, inputs] of float32/float16/bfloat16. Is updated.
        dbias1: [hidden] of float32/float16/bfloat16. Is updated.
        dweight2: [outputs, hidden] of float32/float16/bfloat16. Is updated.
        dbias2: [outputs] of float32/float16/bfloat16. Is updated.
        activation: One of none, relu, gelu_tanh, gelu_erf, sigmoid, silu.
        accumulate: A bool.
        accumulation: One of f32, tf32, f16.
        tune: A bool.
        fuse: A bool.
        workspace: Scratch memory. By default the arrays' library allocates it.
    """

def mlp_backward(
    dy: _Array,
    x: _Array | None = None,
    *,
    layers: Sequence[Mapping[str, object]],
    dx: _Array | bool | None = None,
    accumulate: bool = False,
    accumulation: Literal["f32", "tf32", "f16"] = "f32",
    tune: bool = False,
    fuse: bool = True,
    workspace: _Array | None = None,
    stream: object = None,
) -> Any:
    """The gradients of mlp.

    Args:
        dy: [rows..., outputs] of float32/float16/bfloat16. Is read.
        x: [rows..., inputs] of float32/float16/bfloat16. Is read.
        layers: A dict for each, with the keys weight, bias, y, z, dweight, dbias, activation.
        dx: [rows..., inputs] of float32/float16/bfloat16. Is written.
        accumulate: A bool.
        accumulation: One of f32, tf32, f16.
        tune: A bool.
        fuse: A bool.
        workspace: Scratch memory. By default the arrays' library allocates it.
    """

def conv2d(
    x: _Array,
    weight: _Array,
    scale: _Array | None = None,
    bias: _Array | None = None,
    residual: _Array | None = None,
    mask: _Array | None = None,
    *,
    y: _Array | bool | None = None,
    stride: int = 1,
    padding: int = 0,
    width_stride: int | None = None,
    width_padding: int | None = None,
    relu: bool = False,
    portable: bool = False,
    workspace: _Array | None = None,
    stream: object = None,
) -> Any:
    """A convolution with its scale, bias, residual, ReLU and mask.

    Args:
        x: [batch, height, width, channels] of float16/bfloat16. Is read.
        weight: [filters, filter_height, filter_width, channels] of float16/bfloat16. Is read.
        scale: [filters] of float32/float16/bfloat16. Is read.
        bias: [filters] of float32/float16/bfloat16. Is read.
        residual: [batch, y_height, y_width, filters] of float16/bfloat16. Is read.
        mask: [batch, y_height, y_width, filters] of uint8. Is read.
        y: [batch, y_height, y_width, filters] of float16/bfloat16. Is written.
        stride: An int.
        padding: An int.
        width_stride: An int.
        width_padding: An int.
        relu: A bool.
        portable: A bool.
        workspace: Scratch memory. By default the arrays' library allocates it.
    """

def conv2d_backward(
    dy: _Array,
    x: _Array,
    weight: _Array,
    y: _Array | None = None,
    scale: _Array | None = None,
    mask: _Array | None = None,
    *,
    dx: _Array | bool | None = None,
    dweight: _Array | bool | None = None,
    dbias: _Array | bool | None = None,
    dresidual: _Array | bool | None = None,
    accumulate: bool = False,
    stride: int = 1,
    padding: int = 0,
    width_stride: int | None = None,
    width_padding: int | None = None,
    relu: bool = False,
    portable: bool = False,
    workspace: _Array | None = None,
    stream: object = None,
) -> Any:
    """The gradients of conv2d, which repeat bit for bit.

    Args:
        dy: [batch, y_height, y_width, filters] of float16/bfloat16. Is read.
        x: [batch, height, width, channels] of float16/bfloat16. Is read.
        weight: [filters, filter_height, filter_width, channels] of float16/bfloat16. Is read.
        y: [batch, y_height, y_width, filters] of float16/bfloat16. Is read.
        scale: [filters] of float32/float16/bfloat16. Is read.
        mask: [batch, y_height, y_width, filters] of uint8. Is read.
        dx: [batch, height, width, channels] of float16/bfloat16. Is written.
        dweight: [filters, filter_height, filter_width, channels] of float32/float16/bfloat16. Is updated.
        dbias: [filters] of float32/float16/bfloat16. Is updated.
        dresidual: [batch, y_height, y_width, filters] of float16/bfloat16. Is written.
        accumulate: A bool.
        stride: An int.
        padding: An int.
        width_stride: An int.
        width_padding: An int.
        relu: A bool.
        portable: A bool.
        workspace: Scratch memory. By default the arrays' library allocates it.
    """

def bottleneck(
    x: _Array,
    weight1: _Array,
    scale1: _Array | None = None,
    bias1: _Array | None = None,
    weight2: _Array | None = None,
    scale2: _Array | None = None,
    bias2: _Array | None = None,
    weight3: _Array | None = None,
    scale3: _Array | None = None,
    bias3: _Array | None = None,
    weight4: _Array | None = None,
    scale4: _Array | None = None,
    bias4: _Array | None = None,
    *,
    hidden1: _Array | bool | None = None,
    hidden2: _Array | bool | None = None,
    y: _Array | bool | None = None,
    stride: int = 1,
    stride_in_middle: bool = False,
    neighbours: SupportsIndex | None = None,
    portable: bool = False,
    workspace: _Array | None = None,
    stream: object = None,
) -> Any:
    """A bottleneck block of ResNet, with frozen batch norms.

    Args:
        x: [batch, height, width, channels] of float16/bfloat16. Is read.
        weight1: [hidden, 1, 1, channels] of float16/bfloat16. Is read.
        scale1: [hidden] of float32/float16/bfloat16. Is read.
        bias1: [hidden] of float32/float16/bfloat16. Is read.
        weight2: [hidden, 3, 3, hidden] of float16/bfloat16. Is read.
        scale2: [hidden] of float32/float16/bfloat16. Is read.
        bias2: [hidden] of float32/float16/bfloat16. Is read.
        weight3: [filters, 1, 1, hidden] of float16/bfloat16. Is read.
        scale3: [filters] of float32/float16/bfloat16. Is read.
        bias3: [filters] of float32/float16/bfloat16. Is read.
        weight4: [filters, 1, 1, channels] of float16/bfloat16. Is read.
        scale4: [filters] of float32/float16/bfloat16. Is read.
        bias4: [filters] of float32/float16/bfloat16. Is read.
        hidden1: [batch, hidden1_height, hidden1_width, hidden] of float16/bfloat16. Is written.
        hidden2: [batch, y_height, y_width, hidden] of float16/bfloat16. Is written.
        y: [batch, y_height, y_width, filters] of float16/bfloat16. Is written.
        stride: An int.
        stride_in_middle: A bool.
        neighbours: `kiln.Neighbours`, or the address of another library's object.
        portable: A bool.
        workspace: Scratch memory. By default the arrays' library allocates it.
    """

def bottleneck_backward(
    dy: _Array,
    x: _Array,
    weight1: _Array,
    scale1: _Array | None = None,
    weight2: _Array | None = None,
    scale2: _Array | None = None,
    weight3: _Array | None = None,
    scale3: _Array | None = None,
    weight4: _Array | None = None,
    scale4: _Array | None = None,
    hidden1: _Array | None = None,
    hidden2: _Array | None = None,
    y: _Array | None = None,
    *,
    dx: _Array | bool | None = None,
    dweight1: _Array | bool | None = None,
    dweight2: _Array | bool | None = None,
    dweight3: _Array | bool | None = None,
    dweight4: _Array | bool | None = None,
    accumulate: bool = False,
    stride: int = 1,
    stride_in_middle: bool = False,
    neighbours: SupportsIndex | None = None,
    portable: bool = False,
    workspace: _Array | None = None,
    stream: object = None,
) -> Any:
    """The gradients of bottleneck, which repeat bit for bit.

    Args:
        dy: [batch, y_height, y_width, filters] of float16/bfloat16. Is read.
        x: [batch, height, width, channels] of float16/bfloat16. Is read.
        weight1: [hidden, 1, 1, channels] of float16/bfloat16. Is read.
        scale1: [hidden] of float32/float16/bfloat16. Is read.
        weight2: [hidden, 3, 3, hidden] of float16/bfloat16. Is read.
        scale2: [hidden] of float32/float16/bfloat16. Is read.
        weight3: [filters, 1, 1, hidden] of float16/bfloat16. Is read.
        scale3: [filters] of float32/float16/bfloat16. Is read.
        weight4: [filters, 1, 1, channels] of float16/bfloat16. Is read.
        scale4: [filters] of float32/float16/bfloat16. Is read.
        hidden1: [batch, hidden1_height, hidden1_width, hidden] of float16/bfloat16. Is read.
        hidden2: [batch, y_height, y_width, hidden] of float16/bfloat16. Is read.
        y: [batch, y_height, y_width, filters] of float16/bfloat16. Is read.
        dx: [batch, height, width, channels] of float16/bfloat16. Is written.
        dweight1: [hidden, 1, 1, channels] of float32/float16/bfloat16. Is updated.
        dweight2: [hidden, 3, 3, hidden] of float32/float16/bfloat16. Is updated.
        dweight3: [filters, 1, 1, hidden] of float32/float16/bfloat16. Is updated.
        dweight4: [filters, 1, 1, channels] of float32/float16/bfloat16. Is updated.
        accumulate: A bool.
        stride: An int.
        stride_in_middle: A bool.
        neighbours: `kiln.Neighbours`, or the address of another library's object.
        portable: A bool.
        workspace: Scratch memory. By default the arrays' library allocates it.
    """

def halo_exchange(
    x: _Array | bool,
    *,
    axis: int = 1,
    halo: int = 1,
    neighbours: SupportsIndex | None = None,
    stream: object = None,
) -> Any:
    """Fills the halos of a tensor that is split across ranks.

    Args:
        x: [axes...] of float32/float16/bfloat16/uint8/int32/int64/int16/float8_e5m2. Is updated.
        axis: An int.
        halo: An int.
        neighbours: `kiln.Neighbours`, or the address of another library's object.
    """

def neighbour_exchange(
    to_lower: _Array,
    to_upper: _Array,
    *,
    from_lower: _Array | bool | None = None,
    from_upper: _Array | bool | None = None,
    neighbours: SupportsIndex | None = None,
    stream: object = None,
) -> Any:
    """Sends a tensor to each of a rank's two neighbours, and receives theirs.

    Args:
        to_lower: [axes...] of float32/float16/bfloat16/uint8/int32/int64/int16/float8_e5m2. Is read.
        to_upper: [axes...] of float32/float16/bfloat16/uint8/int32/int64/int16/float8_e5m2. Is read.
        from_lower: [axes...] of float32/float16/bfloat16/uint8/int32/int64/int16/float8_e5m2. Is written.
        from_upper: [axes...] of float32/float16/bfloat16/uint8/int32/int64/int16/float8_e5m2. Is written.
        neighbours: `kiln.Neighbours`, or the address of another library's object.
    """

def load_tensors(
    path: str | None = None,
    *,
    tensors: Sequence[Mapping[str, object]],
    route: Literal["automatic", "direct", "buffered"] = "automatic",
    stream: object = None,
) -> Any:
    """Fills tensors from any offsets of a file.

    Args:
        path: A str.
        tensors: A dict for each, with the keys tensor, offset.
        route: One of automatic, direct, buffered.
    """

def save_tensors(
    path: str | None = None,
    *,
    tensors: Sequence[Mapping[str, object]],
    truncate: bool = False,
    route: Literal["automatic", "direct", "buffered"] = "automatic",
    stream: object = None,
) -> Any:
    """Writes tensors to any offsets of a file.

    Args:
        path: A str.
        tensors: A dict for each, with the keys tensor, offset.
        truncate: A bool.
        route: One of automatic, direct, buffered.
    """

def scale(
    x: Sequence[_Array | None] | _Array,
    *,
    y: Sequence[_Array | None] | _Array,
    total_norm: _Array | bool | None = None,
    norms: _Array | bool | None = None,
    scale: float | Sequence[float] | _Array = 1.0,
    overflow: _Array | None = None,
    workspace: _Array | None = None,
    stream: object = None,
) -> Any:
    """Scales a list of tensors.

    Args:
        x: Arrays of float32/float16/bfloat16/float8_e5m2. Is read.
        y: Arrays of float32/float16/bfloat16/float8_e5m2. Is written.
        total_norm: [1] of float32. Is written.
        norms: [tensors] of float32. Is written.
        scale: A float, a float for each tensor, or float32 on the GPU.
        overflow: One int32 on the GPU.
        workspace: Scratch memory. By default the arrays' library allocates it.
    """

def axpby(
    x: Sequence[_Array | None] | _Array,
    y: Sequence[_Array | None] | _Array,
    *,
    z: Sequence[_Array | None] | _Array,
    a: float | Sequence[float] | _Array = 1.0,
    b: float | Sequence[float] | _Array = 1.0,
    check_x: bool = True,
    check_y: bool = True,
    overflow: _Array | None = None,
    workspace: _Array | None = None,
    stream: object = None,
) -> Any:
    """A * x + b * y of two lists.

    Args:
        x: Arrays of float32/float16/bfloat16. Is read.
        y: Arrays of float32/float16/bfloat16. Is read.
        z: Arrays of float32/float16/bfloat16. Is written.
        a: A float, a float for each tensor, or float32 on the GPU.
        b: A float, a float for each tensor, or float32 on the GPU.
        check_x: A bool.
        check_y: A bool.
        overflow: One int32 on the GPU.
        workspace: Scratch memory. By default the arrays' library allocates it.
    """

def cast(
    x: Sequence[_Array | None] | _Array,
    *,
    y: Sequence[_Array | None] | _Array,
    skip: _Array | None = None,
    workspace: _Array | None = None,
    stream: object = None,
) -> Any:
    """Converts, flattens or fills a list.

    Args:
        x: Arrays of float32/float16/bfloat16/float8_e5m2. Is read.
        y: Arrays of float32/float16/bfloat16/float8_e5m2. Is written.
        skip: One int32 on the GPU.
        workspace: Scratch memory. By default the arrays' library allocates it.
    """

def flatten(
    x: Sequence[_Array | None] | _Array,
    *,
    y: _Array | bool | None = None,
    workspace: _Array | None = None,
    stream: object = None,
) -> Any:
    """Copies a list end to end into one buffer.

    Args:
        x: Arrays of float32/float16/bfloat16/float8_e5m2. Is read.
        y: [elements] of float32/float16/bfloat16/float8_e5m2. Is written.
        workspace: Scratch memory. By default the arrays' library allocates it.
    """

def list_norm(
    x: Sequence[_Array | None] | _Array,
    total_norm: _Array | bool | None = None,
    norms: _Array | bool | None = None,
    *,
    norm_kind: Literal["l2", "max"] = "l2",
    scale: float | Sequence[float] | _Array = 1.0,
    skip: _Array | None = None,
    overflow: _Array | None = None,
    workspace: _Array | None = None,
    stream: object = None,
) -> Any:
    """The norms of a list.

    Args:
        x: Arrays of float32/float16/bfloat16. Is read.
        total_norm: [1] of float32. Is updated.
        norms: [tensors] of float32. Is updated.
        norm_kind: One of l2, max.
        scale: A float, a float for each tensor, or float32 on the GPU.
        skip: One int32 on the GPU.
        overflow: One int32 on the GPU.
        workspace: Scratch memory. By default the arrays' library allocates it.
    """

def clip_by_norm(
    grads: Sequence[_Array | None] | _Array,
    *,
    total_norm: _Array | bool | None = None,
    scale: float | Sequence[float] | _Array = 1.0,
    loss_scale: float | Sequence[float] | _Array = 1.0,
    max_norm: float | Sequence[float] | _Array | None = None,
    norm: _Array | None = None,
    clip_eps: float | None = None,
    overflow: _Array | None = None,
    workspace: _Array | None = None,
    stream: object = None,
) -> Any:
    """Unscales and clips a list of gradients.

    Args:
        grads: Arrays of float32/float16/bfloat16. Is updated.
        total_norm: [1] of float32. Is written.
        scale: A float, a float for each tensor, or float32 on the GPU.
        loss_scale: A float, a float for each tensor, or float32 on the GPU.
        max_norm: A float, a float for each tensor, or float32 on the GPU.
        norm: [1] of float32. Is read.
        clip_eps: A float.
        overflow: One int32 on the GPU.
        workspace: Scratch memory. By default the arrays' library allocates it.
    """

def check_finite(
    x: Sequence[_Array | None] | _Array,
    *,
    stride: int = 1,
    clear: bool = False,
    overflow: _Array,
    workspace: _Array | None = None,
    stream: object = None,
) -> Any:
    """Looks for an infinity or NaN in a list.

    Args:
        x: Arrays of float32/float16/bfloat16/float8_e5m2. Is read.
        stride: An int.
        clear: A bool.
        overflow: One int32 on the GPU.
        workspace: Scratch memory. By default the arrays' library allocates it.
    """

def update_loss_scale(
    scale: _Array | bool,
    good_steps: _Array | bool,
    credit: _Array | bool,
    *,
    growth: float = 2.0,
    backoff: float = 0.5,
    interval: int = 2000,
    hysteresis: int = 1,
    clear: bool = False,
    overflow: _Array,
    stream: object = None,
) -> Any:
    """Grows or backs off a loss scale.

    Args:
        scale: [1] of float32. Is updated.
        good_steps: [1] of int32. Is updated.
        credit: [1] of int32. Is updated.
        growth: A float.
        backoff: A float.
        interval: An int.
        hysteresis: An int.
        clear: A bool.
        overflow: One int32 on the GPU.
    """

def adam(
    grads: Sequence[_Array | None] | _Array,
    params: Sequence[_Array | None] | _Array,
    masters: Sequence[_Array | None] | _Array | None = None,
    remainders: Sequence[_Array | None] | _Array | None = None,
    m: Sequence[_Array | None] | _Array | None = None,
    v: Sequence[_Array | None] | _Array | None = None,
    *,
    unscaled_grads: Sequence[_Array | None] | _Array | None = None,
    step: int | _Array | Counters | None = None,
    lr: float | Sequence[float] | _Array = 0.001,
    beta1: float | Sequence[float] | _Array = 0.9,
    beta2: float | Sequence[float] | _Array = 0.999,
    eps: float | Sequence[float] | _Array = 1e-08,
    weight_decay: float | Sequence[float] | _Array = 0.0,
    bias_correction: float | Sequence[float] | _Array = 1.0,
    decoupled: bool = True,
    formula: Literal["usual", "older_eps_outside_root", "older_eps_inside_root"] = "usual",
    reversible: bool = False,
    scale: float | Sequence[float] | _Array = 1.0,
    loss_scale: float | Sequence[float] | _Array = 1.0,
    max_norm: float | Sequence[float] | _Array | None = None,
    norm: _Array | None = None,
    clip_eps: float | None = None,
    skip: _Array | None = None,
    overflow: _Array | None = None,
    workspace: _Array | None = None,
    round_to_nearest: bool = False,
    stream: object = None,
) -> Any:
    """Adam and AdamW.

    Args:
        grads: Arrays of float32/float16/bfloat16. Is read.
        params: Arrays of float32/float16/bfloat16/float8_e5m2. Is updated.
        masters: Arrays of float32/float16/bfloat16. Is updated.
        remainders: Arrays of int16. Is updated.
        m: Arrays of float32/float16/bfloat16. Is updated.
        v: Arrays of float32/float16/bfloat16. Is updated.
        unscaled_grads: Arrays of float32/float16/bfloat16. Is written.
        step: The step from 1: an int, int32 on the GPU, or `Counters`.
        lr: A float, a float for each tensor, or float32 on the GPU.
        beta1: A float, a float for each tensor, or float32 on the GPU.
        beta2: A float, a float for each tensor, or float32 on the GPU.
        eps: A float, a float for each tensor, or float32 on the GPU.
        weight_decay: A float, a float for each tensor, or float32 on the GPU.
        bias_correction: A float, a float for each tensor, or float32 on the GPU.
        decoupled: A bool.
        formula: One of usual, older_eps_outside_root, older_eps_inside_root.
        reversible: A bool.
        scale: A float, a float for each tensor, or float32 on the GPU.
        loss_scale: A float, a float for each tensor, or float32 on the GPU.
        max_norm: A float, a float for each tensor, or float32 on the GPU.
        norm: [1] of float32. Is read.
        clip_eps: A float.
        skip: One int32 on the GPU.
        overflow: One int32 on the GPU.
        workspace: Scratch memory. By default the arrays' library allocates it.
        round_to_nearest: A bool.
    """

def adam_undo(
    grads: Sequence[_Array | None] | _Array,
    params: Sequence[_Array | None] | _Array,
    masters: Sequence[_Array | None] | _Array | None = None,
    remainders: Sequence[_Array | None] | _Array | None = None,
    m: Sequence[_Array | None] | _Array | None = None,
    v: Sequence[_Array | None] | _Array | None = None,
    *,
    unscaled_grads: Sequence[_Array | None] | _Array | None = None,
    step: int | _Array | Counters | None = None,
    lr: float | Sequence[float] | _Array = 0.001,
    beta1: float | Sequence[float] | _Array = 0.9,
    beta2: float | Sequence[float] | _Array = 0.999,
    eps: float | Sequence[float] | _Array = 1e-08,
    weight_decay: float | Sequence[float] | _Array = 0.0,
    bias_correction: float | Sequence[float] | _Array = 1.0,
    decoupled: bool = True,
    formula: Literal["usual", "older_eps_outside_root", "older_eps_inside_root"] = "usual",
    reversible: bool = False,
    scale: float | Sequence[float] | _Array = 1.0,
    loss_scale: float | Sequence[float] | _Array = 1.0,
    max_norm: float | Sequence[float] | _Array | None = None,
    norm: _Array | None = None,
    clip_eps: float | None = None,
    skip: _Array | None = None,
    overflow: _Array | None = None,
    workspace: _Array | None = None,
    round_to_nearest: bool = False,
    stream: object = None,
) -> Any:
    """Takes back a reversible step of adam.

    Args:
        grads: Arrays of float32/float16/bfloat16. Is read.
        params: Arrays of float32/float16/bfloat16/float8_e5m2. Is updated.
        masters: Arrays of float32/float16/bfloat16. Is updated.
        remainders: Arrays of int16. Is updated.
        m: Arrays of float32/float16/bfloat16. Is updated.
        v: Arrays of float32/float16/bfloat16. Is updated.
        unscaled_grads: Arrays of float32/float16/bfloat16. Is written.
        step: The step from 1: an int, int32 on the GPU, or `Counters`.
        lr: A float, a float for each tensor, or float32 on the GPU.
        beta1: A float, a float for each tensor, or float32 on the GPU.
        beta2: A float, a float for each tensor, or float32 on the GPU.
        eps: A float, a float for each tensor, or float32 on the GPU.
        weight_decay: A float, a float for each tensor, or float32 on the GPU.
        bias_correction: A float, a float for each tensor, or float32 on the GPU.
        decoupled: A bool.
        formula: One of usual, older_eps_outside_root, older_eps_inside_root.
        reversible: A bool.
        scale: A float, a float for each tensor, or float32 on the GPU.
        loss_scale: A float, a float for each tensor, or float32 on the GPU.
        max_norm: A float, a float for each tensor, or float32 on the GPU.
        norm: [1] of float32. Is read.
        clip_eps: A float.
        skip: One int32 on the GPU.
        overflow: One int32 on the GPU.
        workspace: Scratch memory. By default the arrays' library allocates it.
        round_to_nearest: A bool.
    """

def sgd(
    grads: Sequence[_Array | None] | _Array,
    params: Sequence[_Array | None] | _Array,
    masters: Sequence[_Array | None] | _Array | None = None,
    remainders: Sequence[_Array | None] | _Array | None = None,
    m: Sequence[_Array | None] | _Array | None = None,
    *,
    step: int | _Array | Counters | None = None,
    lr: float | Sequence[float] | _Array = 0.001,
    momentum: float | Sequence[float] | _Array = 0.0,
    dampening: float | Sequence[float] | _Array = 0.0,
    weight_decay: float | Sequence[float] | _Array = 0.0,
    nesterov: bool = False,
    decay_after_momentum: bool = False,
    scale: float | Sequence[float] | _Array = 1.0,
    loss_scale: float | Sequence[float] | _Array = 1.0,
    max_norm: float | Sequence[float] | _Array | None = None,
    norm: _Array | None = None,
    clip_eps: float | None = None,
    skip: _Array | None = None,
    workspace: _Array | None = None,
    overflow: _Array | None = None,
    round_to_nearest: bool = False,
    stream: object = None,
) -> Any:
    """Stochastic gradient descent.

    Args:
        grads: Arrays of float32/float16/bfloat16. Is read.
        params: Arrays of float32/float16/bfloat16/float8_e5m2. Is updated.
        masters: Arrays of float32/float16/bfloat16. Is updated.
        remainders: Arrays of int16. Is updated.
        m: Arrays of float32/float16/bfloat16. Is updated.
        step: The step from 1: an int, int32 on the GPU, or `Counters`.
        lr: A float, a float for each tensor, or float32 on the GPU.
        momentum: A float, a float for each tensor, or float32 on the GPU.
        dampening: A float, a float for each tensor, or float32 on the GPU.
        weight_decay: A float, a float for each tensor, or float32 on the GPU.
        nesterov: A bool.
        decay_after_momentum: A bool.
        scale: A float, a float for each tensor, or float32 on the GPU.
        loss_scale: A float, a float for each tensor, or float32 on the GPU.
        max_norm: A float, a float for each tensor, or float32 on the GPU.
        norm: [1] of float32. Is read.
        clip_eps: A float.
        skip: One int32 on the GPU.
        workspace: Scratch memory. By default the arrays' library allocates it.
        overflow: One int32 on the GPU.
        round_to_nearest: A bool.
    """

def adagrad(
    grads: Sequence[_Array | None] | _Array,
    params: Sequence[_Array | None] | _Array,
    masters: Sequence[_Array | None] | _Array | None = None,
    remainders: Sequence[_Array | None] | _Array | None = None,
    v: Sequence[_Array | None] | _Array | None = None,
    *,
    lr: float | Sequence[float] | _Array = 0.01,
    eps: float | Sequence[float] | _Array = 1e-10,
    weight_decay: float | Sequence[float] | _Array = 0.0,
    decoupled: bool = False,
    scale: float | Sequence[float] | _Array = 1.0,
    loss_scale: float | Sequence[float] | _Array = 1.0,
    max_norm: float | Sequence[float] | _Array | None = None,
    norm: _Array | None = None,
    clip_eps: float | None = None,
    skip: _Array | None = None,
    workspace: _Array | None = None,
    overflow: _Array | None = None,
    step: int | _Array | Counters | None = None,
    round_to_nearest: bool = False,
    stream: object = None,
) -> Any:
    """Adagrad.

    Args:
        grads: Arrays of float32/float16/bfloat16. Is read.
        params: Arrays of float32/float16/bfloat16/float8_e5m2. Is updated.
        masters: Arrays of float32/float16/bfloat16. Is updated.
        remainders: Arrays of int16. Is updated.
        v: Arrays of float32/float16/bfloat16. Is updated.
        lr: A float, a float for each tensor, or float32 on the GPU.
        eps: A float, a float for each tensor, or float32 on the GPU.
        weight_decay: A float, a float for each tensor, or float32 on the GPU.
        decoupled: A bool.
        scale: A float, a float for each tensor, or float32 on the GPU.
        loss_scale: A float, a float for each tensor, or float32 on the GPU.
        max_norm: A float, a float for each tensor, or float32 on the GPU.
        norm: [1] of float32. Is read.
        clip_eps: A float.
        skip: One int32 on the GPU.
        workspace: Scratch memory. By default the arrays' library allocates it.
        overflow: One int32 on the GPU.
        step: The step from 1: an int, int32 on the GPU, or `Counters`.
        round_to_nearest: A bool.
    """

def novograd(
    grads: Sequence[_Array | None] | _Array,
    params: Sequence[_Array | None] | _Array,
    masters: Sequence[_Array | None] | _Array | None = None,
    remainders: Sequence[_Array | None] | _Array | None = None,
    m: Sequence[_Array | None] | _Array | None = None,
    norms: _Array | bool | None = None,
    *,
    step: int | _Array | Counters | None = None,
    lr: float | Sequence[float] | _Array = 0.001,
    beta1: float | Sequence[float] | _Array = 0.9,
    beta2: float | Sequence[float] | _Array = 0.999,
    eps: float | Sequence[float] | _Array = 1e-08,
    weight_decay: float | Sequence[float] | _Array = 0.0,
    bias_correction: float | Sequence[float] | _Array = 1.0,
    decoupled: bool = True,
    grad_averaging: bool = True,
    norm_kind: Literal["l2", "max"] = "l2",
    start_at_zero: bool = False,
    scale: float | Sequence[float] | _Array = 1.0,
    loss_scale: float | Sequence[float] | _Array = 1.0,
    max_norm: float | Sequence[float] | _Array | None = None,
    norm: _Array | None = None,
    clip_eps: float | None = None,
    skip: _Array | None = None,
    workspace: _Array | None = None,
    overflow: _Array | None = None,
    round_to_nearest: bool = False,
    stream: object = None,
) -> Any:
    """NovoGrad.

    Args:
        grads: Arrays of float32/float16/bfloat16. Is read.
        params: Arrays of float32/float16/bfloat16/float8_e5m2. Is updated.
        masters: Arrays of float32/float16/bfloat16. Is updated.
        remainders: Arrays of int16. Is updated.
        m: Arrays of float32/float16/bfloat16. Is updated.
        norms: [tensors] of float32. Is updated.
        step: The step from 1: an int, int32 on the GPU, or `Counters`.
        lr: A float, a float for each tensor, or float32 on the GPU.
        beta1: A float, a float for each tensor, or float32 on the GPU.
        beta2: A float, a float for each tensor, or float32 on the GPU.
        eps: A float, a float for each tensor, or float32 on the GPU.
        weight_decay: A float, a float for each tensor, or float32 on the GPU.
        bias_correction: A float, a float for each tensor, or float32 on the GPU.
        decoupled: A bool.
        grad_averaging: A bool.
        norm_kind: One of l2, max.
        start_at_zero: A bool.
        scale: A float, a float for each tensor, or float32 on the GPU.
        loss_scale: A float, a float for each tensor, or float32 on the GPU.
        max_norm: A float, a float for each tensor, or float32 on the GPU.
        norm: [1] of float32. Is read.
        clip_eps: A float.
        skip: One int32 on the GPU.
        workspace: Scratch memory. By default the arrays' library allocates it.
        overflow: One int32 on the GPU.
        round_to_nearest: A bool.
    """

def lamb(
    grads: Sequence[_Array | None] | _Array,
    params: Sequence[_Array | None] | _Array,
    masters: Sequence[_Array | None] | _Array | None = None,
    remainders: Sequence[_Array | None] | _Array | None = None,
    m: Sequence[_Array | None] | _Array | None = None,
    v: Sequence[_Array | None] | _Array | None = None,
    *,
    updates: Sequence[_Array | None] | _Array | None = None,
    param_norms: _Array | bool | None = None,
    update_norms: _Array | bool | None = None,
    step: int | _Array | Counters | None = None,
    lr: float | Sequence[float] | _Array = 0.001,
    beta1: float | Sequence[float] | _Array = 0.9,
    beta2: float | Sequence[float] | _Array = 0.999,
    eps: float | Sequence[float] | _Array = 1e-06,
    weight_decay: float | Sequence[float] | _Array = 0.01,
    bias_correction: float | Sequence[float] | _Array = 1.0,
    decoupled: bool = True,
    grad_averaging: bool = True,
    always_adapt: bool = False,
    scale: float | Sequence[float] | _Array = 1.0,
    loss_scale: float | Sequence[float] | _Array = 1.0,
    max_norm: float | Sequence[float] | _Array | None = None,
    norm: _Array | None = None,
    clip_eps: float | None = None,
    skip: _Array | None = None,
    workspace: _Array | None = None,
    overflow: _Array | None = None,
    round_to_nearest: bool = False,
    stream: object = None,
) -> Any:
    """LAMB.

    Args:
        grads: Arrays of float32/float16/bfloat16. Is read.
        params: Arrays of float32/float16/bfloat16/float8_e5m2. Is updated.
        masters: Arrays of float32/float16/bfloat16. Is updated.
        remainders: Arrays of int16. Is updated.
        m: Arrays of float32/float16/bfloat16. Is updated.
        v: Arrays of float32/float16/bfloat16. Is updated.
        updates: Arrays of float32/float16/bfloat16. Is written.
        param_norms: [tensors] of float32. Is updated.
        update_norms: [tensors] of float32. Is updated.
        step: The step from 1: an int, int32 on the GPU, or `Counters`.
        lr: A float, a float for each tensor, or float32 on the GPU.
        beta1: A float, a float for each tensor, or float32 on the GPU.
        beta2: A float, a float for each tensor, or float32 on the GPU.
        eps: A float, a float for each tensor, or float32 on the GPU.
        weight_decay: A float, a float for each tensor, or float32 on the GPU.
        bias_correction: A float, a float for each tensor, or float32 on the GPU.
        decoupled: A bool.
        grad_averaging: A bool.
        always_adapt: A bool.
        scale: A float, a float for each tensor, or float32 on the GPU.
        loss_scale: A float, a float for each tensor, or float32 on the GPU.
        max_norm: A float, a float for each tensor, or float32 on the GPU.
        norm: [1] of float32. Is read.
        clip_eps: A float.
        skip: One int32 on the GPU.
        workspace: Scratch memory. By default the arrays' library allocates it.
        overflow: One int32 on the GPU.
        round_to_nearest: A bool.
    """

def lamb_updates(
    grads: Sequence[_Array | None] | _Array,
    params: Sequence[_Array | None] | _Array,
    masters: Sequence[_Array | None] | _Array | None = None,
    remainders: Sequence[_Array | None] | _Array | None = None,
    m: Sequence[_Array | None] | _Array | None = None,
    v: Sequence[_Array | None] | _Array | None = None,
    *,
    updates: Sequence[_Array | None] | _Array,
    param_norms: _Array | bool | None = None,
    update_norms: _Array | bool | None = None,
    step: int | _Array | Counters | None = None,
    lr: float | Sequence[float] | _Array = 0.001,
    beta1: float | Sequence[float] | _Array = 0.9,
    beta2: float | Sequence[float] | _Array = 0.999,
    eps: float | Sequence[float] | _Array = 1e-06,
    weight_decay: float | Sequence[float] | _Array = 0.01,
    bias_correction: float | Sequence[float] | _Array = 1.0,
    decoupled: bool = True,
    grad_averaging: bool = True,
    always_adapt: bool = False,
    scale: float | Sequence[float] | _Array = 1.0,
    loss_scale: float | Sequence[float] | _Array = 1.0,
    max_norm: float | Sequence[float] | _Array | None = None,
    norm: _Array | None = None,
    clip_eps: float | None = None,
    skip: _Array | None = None,
    workspace: _Array | None = None,
    overflow: _Array | None = None,
    round_to_nearest: bool = False,
    stream: object = None,
) -> Any:
    """LAMB's first stage.

    Args:
        grads: Arrays of float32/float16/bfloat16. Is read.
        params: Arrays of float32/float16/bfloat16/float8_e5m2. Is read.
        masters: Arrays of float32/float16/bfloat16. Is read.
        remainders: Arrays of int16. Is read.
        m: Arrays of float32/float16/bfloat16. Is updated.
        v: Arrays of float32/float16/bfloat16. Is updated.
        updates: Arrays of float32/float16/bfloat16. Is written.
        param_norms: [tensors] of float32. Is updated.
        update_norms: [tensors] of float32. Is updated.
        step: The step from 1: an int, int32 on the GPU, or `Counters`.
        lr: A float, a float for each tensor, or float32 on the GPU.
        beta1: A float, a float for each tensor, or float32 on the GPU.
        beta2: A float, a float for each tensor, or float32 on the GPU.
        eps: A float, a float for each tensor, or float32 on the GPU.
        weight_decay: A float, a float for each tensor, or float32 on the GPU.
        bias_correction: A float, a float for each tensor, or float32 on the GPU.
        decoupled: A bool.
        grad_averaging: A bool.
        always_adapt: A bool.
        scale: A float, a float for each tensor, or float32 on the GPU.
        loss_scale: A float, a float for each tensor, or float32 on the GPU.
        max_norm: A float, a float for each tensor, or float32 on the GPU.
        norm: [1] of float32. Is read.
        clip_eps: A float.
        skip: One int32 on the GPU.
        workspace: Scratch memory. By default the arrays' library allocates it.
        overflow: One int32 on the GPU.
        round_to_nearest: A bool.
    """

def lamb_apply(
    updates: Sequence[_Array | None] | _Array,
    params: Sequence[_Array | None] | _Array,
    masters: Sequence[_Array | None] | _Array | None = None,
    remainders: Sequence[_Array | None] | _Array | None = None,
    param_norms: _Array | None = None,
    update_norms: _Array | None = None,
    update_norm_indices: _Array | None = None,
    *,
    lr: float | Sequence[float] | _Array = 0.001,
    weight_decay: float | Sequence[float] | _Array = 0.01,
    always_adapt: bool = False,
    skip: _Array | None = None,
    status: _Array | None = None,
    workspace: _Array | None = None,
    overflow: _Array | None = None,
    round_to_nearest: bool = False,
    stream: object = None,
) -> Any:
    """LAMB's second stage.

    Args:
        updates: Arrays of float32/float16/bfloat16. Is read.
        params: Arrays of float32/float16/bfloat16/float8_e5m2. Is updated.
        masters: Arrays of float32/float16/bfloat16. Is updated.
        remainders: Arrays of int16. Is updated.
        param_norms: [tensors] of float32. Is read.
        update_norms: [norm_count] of float32. Is read.
        update_norm_indices: [tensors] of int64. Is read.
        lr: A float, a float for each tensor, or float32 on the GPU.
        weight_decay: A float, a float for each tensor, or float32 on the GPU.
        always_adapt: A bool.
        skip: One int32 on the GPU.
        status: One int32 on the GPU.
        workspace: Scratch memory. By default the arrays' library allocates it.
        overflow: One int32 on the GPU.
        round_to_nearest: A bool.
    """

def batch_norm(
    x: _Array,
    weight: _Array | None = None,
    bias: _Array | None = None,
    *,
    y: _Array | bool | None = None,
    mean: _Array | bool | None = None,
    rstd: _Array | bool | None = None,
    variance: _Array | bool | None = None,
    running_mean: _Array | bool | None = None,
    running_variance: _Array | bool | None = None,
    residual: _Array | None = None,
    channels: Literal["first", "last"] = "first",
    training: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-05,
    relu: bool = False,
    communicator: SupportsIndex | None = None,
    workspace: _Array | None = None,
    stream: object = None,
) -> Any:
    """Batch norm, whole or in steps.

    Args:
        x: [outer..., inner...] of float32/float16/bfloat16. Is read.
        weight: [channels] of float32/float16/bfloat16. Is read.
        bias: [channels] of float32/float16/bfloat16. Is read.
        y: [outer..., inner...] of float32/float16/bfloat16. Is written.
        mean: [channels] of float32. Is updated.
        rstd: [channels] of float32. Is updated.
        variance: [channels] of float32. Is updated.
        running_mean: [channels] of float32/float16/bfloat16. Is updated.
        running_variance: [channels] of float32/float16/bfloat16. Is updated.
        residual: [outer..., inner...] of float32/float16/bfloat16. Is read.
        channels: One of first, last.
        training: A bool.
        momentum: A float.
        eps: A float.
        relu: A bool.
        communicator: `kiln.Neighbours`, or the address of another library's object.
        workspace: Scratch memory. By default the arrays' library allocates it.
    """

def batch_norm_backward(
    dy: _Array,
    x: _Array,
    weight: _Array | None = None,
    bias: _Array | None = None,
    mean: _Array | None = None,
    rstd: _Array | None = None,
    *,
    dx: _Array | bool | None = None,
    dweight: _Array | bool | None = None,
    dbias: _Array | bool | None = None,
    residual: _Array | None = None,
    dresidual: _Array | bool | None = None,
    channels: Literal["first", "last"] = "first",
    training: bool = True,
    relu: bool = False,
    communicator: SupportsIndex | None = None,
    average_over_ranks: bool = False,
    workspace: _Array | None = None,
    stream: object = None,
) -> Any:
    """The gradients of batch_norm, whole or in steps.

    Args:
        dy: [outer..., inner...] of float32/float16/bfloat16. Is read.
        x: [outer..., inner...] of float32/float16/bfloat16. Is read.
        weight: [channels] of float32/float16/bfloat16. Is read.
        bias: [channels] of float32/float16/bfloat16. Is read.
        mean: [channels] of float32. Is read.
        rstd: [channels] of float32. Is read.
        dx: [outer..., inner...] of float32/float16/bfloat16. Is written.
        dweight: [channels] of float32/float16/bfloat16. Is written.
        dbias: [channels] of float32/float16/bfloat16. Is written.
        residual: [outer..., inner...] of float32/float16/bfloat16. Is read.
        dresidual: [outer..., inner...] of float32/float16/bfloat16. Is written.
        channels: One of first, last.
        training: A bool.
        relu: A bool.
        communicator: `kiln.Neighbours`, or the address of another library's object.
        average_over_ranks: A bool.
        workspace: Scratch memory. By default the arrays' library allocates it.
    """

def group_norm(
    x: _Array,
    weight: _Array | None = None,
    bias: _Array | None = None,
    *,
    y: _Array | bool | None = None,
    mean: _Array | bool | None = None,
    rstd: _Array | bool | None = None,
    channels: Literal["first", "last"] = "first",
    groups: int = 0,
    eps: float = 1e-05,
    silu: bool = False,
    workspace: _Array | None = None,
    stream: object = None,
) -> Any:
    """Group norm.

    Args:
        x: [outer..., inner...] of float32/float16/bfloat16. Is read.
        weight: [channels] of float32/float16/bfloat16. Is read.
        bias: [channels] of float32/float16/bfloat16. Is read.
        y: [outer..., inner...] of float32/float16/bfloat16. Is written.
        mean: [batch, groups] of float32. Is updated.
        rstd: [batch, groups] of float32. Is updated.
        channels: One of first, last.
        groups: An int.
        eps: A float.
        silu: A bool.
        workspace: Scratch memory. By default the arrays' library allocates it.
    """

def group_norm_backward(
    dy: _Array,
    x: _Array,
    weight: _Array | None = None,
    bias: _Array | None = None,
    mean: _Array | None = None,
    rstd: _Array | None = None,
    *,
    dx: _Array | bool | None = None,
    dweight: _Array | bool | None = None,
    dbias: _Array | bool | None = None,
    channels: Literal["first", "last"] = "first",
    groups: int = 0,
    silu: bool = False,
    workspace: _Array | None = None,
    stream: object = None,
) -> Any:
    """The gradients of group_norm.

    Args:
        dy: [outer..., inner...] of float32/float16/bfloat16. Is read.
        x: [outer..., inner...] of float32/float16/bfloat16. Is read.
        weight: [channels] of float32/float16/bfloat16. Is read.
        bias: [channels] of float32/float16/bfloat16. Is read.
        mean: [batch, groups] of float32. Is read.
        rstd: [batch, groups] of float32. Is read.
        dx: [outer..., inner...] of float32/float16/bfloat16. Is written.
        dweight: [channels] of float32/float16/bfloat16. Is written.
        dbias: [channels] of float32/float16/bfloat16. Is written.
        channels: One of first, last.
        groups: An int.
        silu: A bool.
        workspace: Scratch memory. By default the arrays' library allocates it.
    """

def batch_norm_statistics(
    x: _Array,
    weight: _Array | None = None,
    bias: _Array | None = None,
    y: _Array | bool | None = None,
    mean: _Array | bool | None = None,
    rstd: _Array | bool | None = None,
    variance: _Array | bool | None = None,
    running_mean: _Array | bool | None = None,
    running_variance: _Array | bool | None = None,
    residual: _Array | None = None,
    *,
    channels: Literal["first", "last"] = "first",
    training: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-05,
    relu: bool = False,
    communicator: SupportsIndex | None = None,
    workspace: _Array | None = None,
    record: _Array | bool | None = None,
    stream: object = None,
) -> Any:
    """One rank's record, as the first step of a pass.

    Args:
        x: [outer..., inner...] of float32/float16/bfloat16. Is read.
        weight: [channels] of float32/float16/bfloat16. Is read.
        bias: [channels] of float32/float16/bfloat16. Is read.
        y: [outer..., inner...] of float32/float16/bfloat16. Is updated.
        mean: [channels] of float32. Is updated.
        rstd: [channels] of float32. Is updated.
        variance: [channels] of float32. Is updated.
        running_mean: [channels] of float32/float16/bfloat16. Is updated.
        running_variance: [channels] of float32/float16/bfloat16. Is updated.
        residual: [outer..., inner...] of float32/float16/bfloat16. Is read.
        channels: One of first, last.
        training: A bool.
        momentum: A float.
        eps: A float.
        relu: A bool.
        communicator: `kiln.Neighbours`, or the address of another library's object.
        workspace: Scratch memory. By default the arrays' library allocates it.
        record: [record] of float32. Is written.
    """

def batch_norm_merge(
    x: _Array,
    weight: _Array | None = None,
    bias: _Array | None = None,
    y: _Array | bool | None = None,
    mean: _Array | bool | None = None,
    rstd: _Array | bool | None = None,
    variance: _Array | bool | None = None,
    running_mean: _Array | bool | None = None,
    running_variance: _Array | bool | None = None,
    residual: _Array | None = None,
    *,
    channels: Literal["first", "last"] = "first",
    training: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-05,
    relu: bool = False,
    communicator: SupportsIndex | None = None,
    workspace: _Array | None = None,
    records: _Array,
    stream: object = None,
) -> Any:
    """The step of a pass that takes all ranks' records.

    Args:
        x: [outer..., inner...] of float32/float16/bfloat16. Is read.
        weight: [channels] of float32/float16/bfloat16. Is read.
        bias: [channels] of float32/float16/bfloat16. Is read.
        y: [outer..., inner...] of float32/float16/bfloat16. Is updated.
        mean: [channels] of float32. Is updated.
        rstd: [channels] of float32. Is updated.
        variance: [channels] of float32. Is updated.
        running_mean: [channels] of float32/float16/bfloat16. Is updated.
        running_variance: [channels] of float32/float16/bfloat16. Is updated.
        residual: [outer..., inner...] of float32/float16/bfloat16. Is read.
        channels: One of first, last.
        training: A bool.
        momentum: A float.
        eps: A float.
        relu: A bool.
        communicator: `kiln.Neighbours`, or the address of another library's object.
        workspace: Scratch memory. By default the arrays' library allocates it.
        records: [ranks..., record] of float32. Is read.
    """

def batch_norm_apply(
    x: _Array,
    weight: _Array | None = None,
    bias: _Array | None = None,
    *,
    y: _Array | bool | None = None,
    mean: _Array | bool | None = None,
    rstd: _Array | bool | None = None,
    variance: _Array | bool | None = None,
    running_mean: _Array | bool | None = None,
    running_variance: _Array | bool | None = None,
    residual: _Array | None = None,
    channels: Literal["first", "last"] = "first",
    training: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-05,
    relu: bool = False,
    communicator: SupportsIndex | None = None,
    workspace: _Array | None = None,
    stream: object = None,
) -> Any:
    """Y from the mean and rstd, as the last step of batch_norm.

    Args:
        x: [outer..., inner...] of float32/float16/bfloat16. Is read.
        weight: [channels] of float32/float16/bfloat16. Is read.
        bias: [channels] of float32/float16/bfloat16. Is read.
        y: [outer..., inner...] of float32/float16/bfloat16. Is written.
        mean: [channels] of float32. Is updated.
        rstd: [channels] of float32. Is updated.
        variance: [channels] of float32. Is updated.
        running_mean: [channels] of float32/float16/bfloat16. Is updated.
        running_variance: [channels] of float32/float16/bfloat16. Is updated.
        residual: [outer..., inner...] of float32/float16/bfloat16. Is read.
        channels: One of first, last.
        training: A bool.
        momentum: A float.
        eps: A float.
        relu: A bool.
        communicator: `kiln.Neighbours`, or the address of another library's object.
        workspace: Scratch memory. By default the arrays' library allocates it.
    """

def batch_norm_backward_reduce(
    dy: _Array,
    x: _Array,
    weight: _Array | None = None,
    bias: _Array | None = None,
    mean: _Array | None = None,
    rstd: _Array | None = None,
    dx: _Array | bool | None = None,
    dweight: _Array | bool | None = None,
    dbias: _Array | bool | None = None,
    residual: _Array | None = None,
    dresidual: _Array | bool | None = None,
    *,
    channels: Literal["first", "last"] = "first",
    training: bool = True,
    relu: bool = False,
    communicator: SupportsIndex | None = None,
    average_over_ranks: bool = False,
    workspace: _Array | None = None,
    record: _Array | bool | None = None,
    stream: object = None,
) -> Any:
    """One rank's record, as the first step of a pass.

    Args:
        dy: [outer..., inner...] of float32/float16/bfloat16. Is read.
        x: [outer..., inner...] of float32/float16/bfloat16. Is read.
        weight: [channels] of float32/float16/bfloat16. Is read.
        bias: [channels] of float32/float16/bfloat16. Is read.
        mean: [channels] of float32. Is read.
        rstd: [channels] of float32. Is read.
        dx: [outer..., inner...] of float32/float16/bfloat16. Is updated.
        dweight: [channels] of float32/float16/bfloat16. Is updated.
        dbias: [channels] of float32/float16/bfloat16. Is updated.
        residual: [outer..., inner...] of float32/float16/bfloat16. Is read.
        dresidual: [outer..., inner...] of float32/float16/bfloat16. Is updated.
        channels: One of first, last.
        training: A bool.
        relu: A bool.
        communicator: `kiln.Neighbours`, or the address of another library's object.
        average_over_ranks: A bool.
        workspace: Scratch memory. By default the arrays' library allocates it.
        record: [record] of float32. Is written.
    """

def batch_norm_backward_apply(
    dy: _Array,
    x: _Array,
    weight: _Array | None = None,
    bias: _Array | None = None,
    mean: _Array | None = None,
    rstd: _Array | None = None,
    dx: _Array | bool | None = None,
    dweight: _Array | bool | None = None,
    dbias: _Array | bool | None = None,
    residual: _Array | None = None,
    dresidual: _Array | bool | None = None,
    *,
    channels: Literal["first", "last"] = "first",
    training: bool = True,
    relu: bool = False,
    communicator: SupportsIndex | None = None,
    average_over_ranks: bool = False,
    workspace: _Array | None = None,
    records: _Array,
    stream: object = None,
) -> Any:
    """The step of a pass that takes all ranks' records.

    Args:
        dy: [outer..., inner...] of float32/float16/bfloat16. Is read.
        x: [outer..., inner...] of float32/float16/bfloat16. Is read.
        weight: [channels] of float32/float16/bfloat16. Is read.
        bias: [channels] of float32/float16/bfloat16. Is read.
        mean: [channels] of float32. Is read.
        rstd: [channels] of float32. Is read.
        dx: [outer..., inner...] of float32/float16/bfloat16. Is updated.
        dweight: [channels] of float32/float16/bfloat16. Is updated.
        dbias: [channels] of float32/float16/bfloat16. Is updated.
        residual: [outer..., inner...] of float32/float16/bfloat16. Is read.
        dresidual: [outer..., inner...] of float32/float16/bfloat16. Is updated.
        channels: One of first, last.
        training: A bool.
        relu: A bool.
        communicator: `kiln.Neighbours`, or the address of another library's object.
        average_over_ranks: A bool.
        workspace: Scratch memory. By default the arrays' library allocates it.
        records: [ranks..., record] of float32. Is read.
    """

def index_multiply(
    a: _Array,
    b: _Array,
    index: _Array,
    *,
    y: _Array | bool | None = None,
    status: _Array | None = None,
    stream: object = None,
) -> Any:
    """Rows picked by an index, times other rows.

    Args:
        a: [sources, features] of float32/float16/bfloat16. Is read.
        b: [rows..., features] of float32/float16/bfloat16. Is read.
        index: [rows...] of int64. Is read.
        y: [rows..., features] of float32/float16/bfloat16. Is written.
        status: One int32 on the GPU.
    """

def index_multiply_backward(
    dy: _Array,
    a: _Array,
    b: _Array,
    index: _Array,
    *,
    da: _Array | bool | None = None,
    db: _Array | bool | None = None,
    status: _Array | None = None,
    workspace: _Array | None = None,
    stream: object = None,
) -> Any:
    """The gradients of index_multiply.

    Args:
        dy: [rows..., features] of float32/float16/bfloat16. Is read.
        a: [sources, features] of float32/float16/bfloat16. Is read.
        b: [rows..., features] of float32/float16/bfloat16. Is read.
        index: [rows...] of int64. Is read.
        da: [sources, features] of float32/float16/bfloat16. Is written.
        db: [rows..., features] of float32/float16/bfloat16. Is written.
        status: One int32 on the GPU.
        workspace: Scratch memory. By default the arrays' library allocates it.
    """

def index_multiply_double_backward(
    dda: _Array | None = None,
    ddb: _Array | None = None,
    dy: _Array | None = None,
    a: _Array | None = None,
    b: _Array | None = None,
    index: _Array | None = None,
    *,
    ddy: _Array | bool | None = None,
    da: _Array | bool | None = None,
    db: _Array | bool | None = None,
    status: _Array | None = None,
    workspace: _Array | None = None,
    stream: object = None,
) -> Any:
    """The gradients of index_multiply_backward.

    Args:
        dda: [sources, features] of float32/float16/bfloat16. Is read.
        ddb: [rows..., features] of float32/float16/bfloat16. Is read.
        dy: [rows..., features] of float32/float16/bfloat16. Is read.
        a: [sources, features] of float32/float16/bfloat16. Is read.
        b: [rows..., features] of float32/float16/bfloat16. Is read.
        index: [rows...] of int64. Is read.
        ddy: [rows..., features] of float32/float16/bfloat16. Is written.
        da: [sources, features] of float32/float16/bfloat16. Is written.
        db: [rows..., features] of float32/float16/bfloat16. Is written.
        status: One int32 on the GPU.
        workspace: Scratch memory. By default the arrays' library allocates it.
    """

def search_permutation(
    weight: _Array,
    *,
    strategy: Literal["all_groups", "random_swaps"] = "all_groups",
    group_stripes: int = 2,
    escapes: int = 100,
    seed: int = 0,
    order: _Array | bool | None = None,
    time_limit: float | None = None,
    stream: object = None,
) -> Any:
    """An order of columns for 2:4 sparsity, with kept_magnitude, score_permutations and score_swaps.

    Args:
        weight: [rows, cols] of float32/float16/bfloat16. Is read.
        strategy: One of all_groups, random_swaps.
        group_stripes: An int.
        escapes: An int.
        seed: An int.
        order: [cols] of int32. Is written.
        time_limit: A float.
    """

def kept_magnitude(
    weight: _Array,
    *,
    kept: _Array | bool | None = None,
    order: _Array | None = None,
    status: _Array | None = None,
    workspace: _Array | None = None,
    stream: object = None,
) -> Any:
    """The sum of the magnitudes that 2:4 sparsity keeps.

    Args:
        weight: [rows, cols] of float32/float16/bfloat16. Is read.
        kept: [1] of float32. Is written.
        order: [cols] of int32. Is read.
        status: One int32 on the GPU.
        workspace: Scratch memory. By default the arrays' library allocates it.
    """

def score_permutations(
    weight: _Array,
    groups: _Array,
    table: _Array,
    *,
    gains: _Array | bool | None = None,
    best: _Array | bool | None = None,
    order: _Array | None = None,
    status: _Array | None = None,
    stream: object = None,
) -> Any:
    """The best permutation of each group of stripes, and its gain.

    Args:
        weight: [rows, cols] of float32/float16/bfloat16. Is read.
        groups: [groups..., stripes] of int32. Is read.
        table: [permutations, group_cols] of int32. Is read.
        gains: [groups...] of float32. Is written.
        best: [groups...] of int32. Is written.
        order: [cols] of int32. Is read.
        status: One int32 on the GPU.
    """

def score_swaps(
    weight: _Array,
    pairs: _Array,
    *,
    gains: _Array | bool | None = None,
    order: _Array | None = None,
    status: _Array | None = None,
    stream: object = None,
) -> Any:
    """The gain of each swap of columns between two stripes.

    Args:
        weight: [rows, cols] of float32/float16/bfloat16. Is read.
        pairs: [pairs, 2] of int32. Is read.
        gains: [pairs, 16] of float32. Is written.
        order: [cols] of int32. Is read.
        status: One int32 on the GPU.
    """

def copy(
    from_: _Array,
    *,
    to: _Array | bool | None = None,
    stream: object = None,
) -> Any:
    """A copy between any two layouts.

    Args:
        from_: [axes...] of float32/float16/bfloat16/uint8/int32/int64/int16/float8_e5m2. Is read.
        to: [axes...] of float32/float16/bfloat16/uint8/int32/int64/int16/float8_e5m2. Is written.
    """

def map(
    formula: str | None = None,
    *,
    inputs: Mapping[str, _Array] | None = None,
    scalars: Mapping[str, float] | None = None,
    outputs: Mapping[str, _Array] | None = None,
    sums: Mapping[str, _Array] | None = None,
    maxima: Mapping[str, _Array] | None = None,
    workspace: _Array | None = None,
    stream: object = None,
) -> Any:
    """A formula of your own on each element, with sums or maxima.

    Args:
        formula: A str.
        inputs: A dict by name. [axes...] of float32/float16/bfloat16/uint8/int32/int64/int16. Is read.
        scalars: A dict by name. A float.
        outputs: A dict by name. [axes...] of float32/float16/bfloat16/uint8/int32/int64/int16. Is written.
        sums: A dict by name. [axes...] of float32/float16/bfloat16. Is written.
        maxima: A dict by name. [axes...] of float32/float16/bfloat16. Is written.
        workspace: Scratch memory. By default the arrays' library allocates it.
    """

def add(
    a: _Array,
    b: _Array,
    *,
    y: _Array | bool | None = None,
    alpha: float = 1.0,
    stream: object = None,
) -> Any:
    """The sum of two tensors, which broadcast.

    Args:
        a: [a_axes...] of float32/float16/bfloat16. Is read.
        b: [b_axes...] of float32/float16/bfloat16. Is read.
        y: [axes...] of float32/float16/bfloat16. Is written.
        alpha: A float.
    """

def convert(
    x: _Array,
    *,
    y: _Array | bool | None = None,
    stream: object = None,
) -> Any:
    """A cast of one tensor to another type.

    Args:
        x: [axes...] of float32/float16/bfloat16/uint8/int32/int64/int16. Is read.
        y: [axes...] of float32/float16/bfloat16/int32/int64/int16. Is written.
    """

def swiglu(
    gate: _Array,
    up: _Array,
    *,
    y: _Array | bool | None = None,
    stream: object = None,
) -> Any:
    """Silu(gate) times up.

    Args:
        gate: [axes...] of float32/float16/bfloat16. Is read.
        up: [axes...] of float32/float16/bfloat16. Is read.
        y: [axes...] of float32/float16/bfloat16. Is written.
    """

def swiglu_backward(
    dy: _Array,
    gate: _Array,
    up: _Array,
    *,
    dgate: _Array | bool | None = None,
    dup: _Array | bool | None = None,
    stream: object = None,
) -> Any:
    """The gradients of swiglu.

    Args:
        dy: [axes...] of float32/float16/bfloat16. Is read.
        gate: [axes...] of float32/float16/bfloat16. Is read.
        up: [axes...] of float32/float16/bfloat16. Is read.
        dgate: [axes...] of float32/float16/bfloat16. Is written.
        dup: [axes...] of float32/float16/bfloat16. Is written.
    """

def geglu(
    gate: _Array,
    up: _Array,
    *,
    y: _Array | bool | None = None,
    approximate: bool = False,
    stream: object = None,
) -> Any:
    """Gelu(gate) times up.

    Args:
        gate: [axes...] of float32/float16/bfloat16. Is read.
        up: [axes...] of float32/float16/bfloat16. Is read.
        y: [axes...] of float32/float16/bfloat16. Is written.
        approximate: A bool.
    """

def geglu_backward(
    dy: _Array,
    gate: _Array,
    up: _Array,
    *,
    dgate: _Array | bool | None = None,
    dup: _Array | bool | None = None,
    approximate: bool = False,
    stream: object = None,
) -> Any:
    """The gradients of geglu.

    Args:
        dy: [axes...] of float32/float16/bfloat16. Is read.
        gate: [axes...] of float32/float16/bfloat16. Is read.
        up: [axes...] of float32/float16/bfloat16. Is read.
        dgate: [axes...] of float32/float16/bfloat16. Is written.
        dup: [axes...] of float32/float16/bfloat16. Is written.
        approximate: A bool.
    """

def embedding(
    ids: _Array,
    table: _Array,
    *,
    y: _Array | bool | None = None,
    residual: _Array | None = None,
    status: _Array | None = None,
    stream: object = None,
) -> Any:
    """The rows of a table that some ids name.

    Args:
        ids: [tokens...] of int32/int64. Is read.
        table: [entries, cols] of float32/float16/bfloat16. Is read.
        y: [tokens..., cols] of float32/float16/bfloat16. Is written.
        residual: [tokens..., cols] of float32/float16/bfloat16. Is read.
        status: One int32 on the GPU.
    """

def embedding_backward(
    dy: _Array,
    ids: _Array,
    dtable: _Array | bool,
    *,
    accumulate: bool = False,
    padding_id: int = -1,
    status: _Array | None = None,
    workspace: _Array | None = None,
    stream: object = None,
) -> Any:
    """The gradient of embedding, which repeats bit for bit.

    Args:
        dy: [tokens..., cols] of float32/float16/bfloat16. Is read.
        ids: [tokens...] of int32/int64. Is read.
        dtable: [entries, cols] of float32/float16/bfloat16. Is updated.
        accumulate: A bool.
        padding_id: An int.
        status: One int32 on the GPU.
        workspace: Scratch memory. By default the arrays' library allocates it.
    """

def dropout(
    x: _Array,
    *,
    y: _Array | bool | None = None,
    residual: _Array | None = None,
    dropout: float = 0.0,
    seed: int = 0,
    offset: int = 0,
    random_state: _Array | None = None,
    stream: object = None,
) -> Any:
    """Dropout, which is also its own gradient.

    Args:
        x: [axes...] of float32/float16/bfloat16. Is read.
        y: [axes...] of float32/float16/bfloat16. Is written.
        residual: [axes...] of float32/float16/bfloat16. Is read.
        dropout: A float.
        seed: An int.
        offset: An int.
        random_state: [2] of int64. Is read.
    """

def sample(
    logits: _Array,
    *,
    tokens: _Array | bool | None = None,
    temperature: float = 1.0,
    top_k: int = 0,
    top_p: float = 1.0,
    seed: int = 0,
    offset: int = 0,
    random_state: _Array | None = None,
    status: _Array | None = None,
    stream: object = None,
) -> Any:
    """Greedy, temperature, top-k or top-p sampling.

    Args:
        logits: [rows..., cols] of float32/float16/bfloat16. Is read.
        tokens: [rows...] of int32/int64. Is written.
        temperature: A float.
        top_k: An int.
        top_p: A float.
        seed: An int.
        offset: An int.
        random_state: [2] of int64. Is read.
        status: One int32 on the GPU.
    """

def rope_and_cache(
    k: _Array,
    v: _Array,
    position_ids: _Array,
    k_cache: _Array | bool,
    v_cache: _Array | bool,
    q: _Array | None = None,
    *,
    rotated_q: _Array | bool | None = None,
    cos: _Array | None = None,
    sin: _Array | None = None,
    page_table: _Array | None = None,
    pairing: Literal["halves", "interleaved"] = "halves",
    status: _Array | None = None,
    stream: object = None,
) -> Any:
    """Rotary embedding by position, into a cache of keys and values.

    Args:
        k: [batch, key_heads, tokens, features] of float32/float16/bfloat16. Is read.
        v: [batch, key_heads, tokens, features] of float32/float16/bfloat16. Is read.
        position_ids: [batch, tokens] of int32/int64. Is read.
        k_cache: [pages, key_heads, capacity, features] of float32/float16/bfloat16. Is updated.
        v_cache: [pages, key_heads, capacity, features] of float32/float16/bfloat16. Is updated.
        q: [batch, heads, tokens, features] of float32/float16/bfloat16. Is read.
        rotated_q: [batch, heads, tokens, features] of float32/float16/bfloat16. Is written.
        cos: [positions, rotated] of float32/float16/bfloat16. Is read.
        sin: [positions, rotated] of float32/float16/bfloat16. Is read.
        page_table: [batch, most_pages] of int32. Is read.
        pairing: One of halves, interleaved.
        status: One int32 on the GPU.
    """

def decode_linear(
    x: _Array,
    weight: _Array,
    bias: _Array | None = None,
    gate: _Array | None = None,
    residual: _Array | None = None,
    *,
    y: _Array | bool | None = None,
    activation: Literal["none", "relu", "gelu_tanh", "gelu_erf", "sigmoid", "silu"] = "none",
    norm: Literal["none", "rms", "layer"] = "none",
    norm_weight: _Array | None = None,
    norm_bias: _Array | None = None,
    eps: float = 1e-05,
    constant_weights: bool = False,
    stream: object = None,
) -> Any:
    """A dense layer for one token, with its norm, gate and residual.

    Args:
        x: [rows..., inputs] of float32/float16/bfloat16. Is read.
        weight: [outputs, inputs] of float32/float16/bfloat16. Is read.
        bias: [outputs] of float32/float16/bfloat16. Is read.
        gate: [outputs, inputs] of float32/float16/bfloat16. Is read.
        residual: [rows..., outputs] of float32/float16/bfloat16. Is read.
        y: [rows..., outputs] of float32/float16/bfloat16. Is written.
        activation: One of none, relu, gelu_tanh, gelu_erf, sigmoid, silu.
        norm: One of none, rms, layer.
        norm_weight: [inputs] of float32/float16/bfloat16. Is read.
        norm_bias: [inputs] of float32/float16/bfloat16. Is read.
        eps: A float.
        constant_weights: A bool.
    """
