"""Calls of PyTorch's operators, in groups. Each group becomes one program, whose outputs are named by their calls.

A call is a Python expression over the inputs of `inputs`. Its first two sizes may be dynamic, unless it is in `STATIC`.
"""

# ruff: noqa: E501
import math

import torch
import torch.nn.functional as F

from support.torch_models import randint, randn

NAMES = ("x", "y", "m", "i", "k")


def inputs(batch=2, length=7):
    """Images `x` and `y`, a matrix `m`, signed integers `i`, and indices `k` below 4."""
    shape = (batch, 4, length, 6)
    rows = (batch, length)
    return randn(*shape), randn(*shape, seed=1), randn(*rows, seed=2), randint(-9, 10, *rows), randint(0, 4, *rows)


def w(*shape):
    """Weights, which depend on their shape alone."""
    return torch.sin(torch.arange(math.prod(shape)) * 1.7 + len(shape)).reshape(shape)


def after(tensor, *effects):
    """`tensor`, once the in-place calls among the arguments have run."""
    return tensor


def put(tensor, index, value):
    tensor = tensor.clone()
    tensor[index] = value
    return tensor


def program_of(calls):
    scope = {"torch": torch, "F": F, "aten": torch.ops.aten, "w": w, "after": after, "put": put, "inf": math.inf}

    def program(*tensors):
        results = {call: eval(call, scope | dict(zip(NAMES, tensors, strict=True))) for call in calls}
        return {call: tuple(result) if isinstance(result, tuple) else result for call, result in results.items()}

    return program


def _calls(text):
    return [call.strip() for line in text.strip().splitlines() for call in line.split(";")]


def _each(template, names):
    return [template.format(name) for name in names.split()]


GROUPS = {
    "functions": [
        *_each("torch.{}(m)", "abs neg sign sgn square floor ceil round trunc frac exp exp2 expm1 sin cos tan atan"),
        *_each("torch.{}(m)", "sinh cosh tanh asinh sigmoid erf erfc i0 sinc deg2rad rad2deg signbit reciprocal"),
        *_each("torch.{}(m.abs() + 1)", "sqrt rsqrt log log2 log10 log1p acosh lgamma digamma"),
        *_each("torch.{}(m.tanh() * 0.9)", "asin acos atanh erfinv"),
        *_each("torch.special.{}(m.sigmoid())", "ndtr ndtri i0e i1 i1e logit"),
        *_each("torch.{}(m / k)", "isnan isinf isfinite isposinf isneginf"),
        *_each("torch.{}(i)", "abs neg sign floor sin isnan isfinite square signbit logical_not bitwise_not"),
        *_calls("""
            torch.round(m, decimals=1); torch.logit(m, 0.1); torch.nan_to_num(i / k, 1.0, 2.0, 3.0); (i > 0).sign()
        """),
    ],
    "arithmetic": [
        *_each("torch.{}(x, y)", "add sub mul div true_divide maximum minimum max min fmax fmin atan2 hypot copysign"),
        *_each("torch.{}(x, y)", "logaddexp remainder fmod floor_divide heaviside isclose rsub"),
        *_each("torch.{}(i, k)", "eq ne lt le gt ge logical_and logical_or logical_xor bitwise_and bitwise_or"),
        *_each("torch.{}(i, k + 1)", "bitwise_xor remainder fmod floor_divide div pow"),
        *_each("m.abs() ** {}", "1 2 3 4 0.5 -0.5 -1 -2 1.5 0"),
        *_calls("""
            torch.add(m, i, alpha=2); torch.sub(m, 3, alpha=0.5); 2 - m; 2 ** m; 3 / m; i + 0.5; i * (k > 1); i / 2
            i.int() + torch.tensor(3); m + torch.tensor(1.0, dtype=torch.float64); k.byte() + i.char(); i > 0.5
            (i > 0) + (k > 1); (i > 0) * (k > 1); (i > 0) < (k > 1); (i > 0) ^ (k > 1); i << k; i >> k; m // 2; m % -0.7
            torch.div(i, 4, rounding_mode="trunc"); torch.div(m * 5, 0.7, rounding_mode="trunc"); (k * 1.0) // 0.1
            torch.div(i, -4, rounding_mode="floor"); m.clamp(-0.5, 0.5); i.clamp(min=0.5); x.clamp(max=y); i.clamp_min(0)
            m.clamp_max(0.1); torch.xlogy(k, m.abs()); torch.addcmul(x, x, y, value=2); torch.addcdiv(x, x, y + 9)
            torch.lerp(x, y, 0.3); torch.ldexp(m, k); torch.where(m > 0, m, i); torch.where(m > 0, 1, 0.5)
            torch.where(m > 0, i, 2); m.masked_fill(k > 1, -inf); i.masked_fill(k > 1, 2.5); m.long(); m.bool(); m.type_as(i)
        """),
    ],
    "activations": [
        *_each("F.{}(x * 3)", "relu relu6 silu hardswish hardsigmoid gelu leaky_relu mish logsigmoid celu selu elu"),
        *_each("F.{}(x * 3)", "hardshrink softshrink hardtanh softplus softsign tanhshrink rrelu glu"),
        *_calls("""
            F.gelu(x, approximate="tanh"); F.elu(x, 0.5); F.celu(x, 2.0); F.softplus(x, 2.0, 1.0); F.threshold(x, 0.2, 7)
            F.hardtanh(x * 4, 0, 6); F.prelu(x, w(4)); F.prelu(m, w(1)); F.leaky_relu(x, 2.0); F.glu(x, 1); x.softmax(1)
            x.log_softmax(-1); i.softmax(0, torch.float32); aten._safe_softmax(m.masked_fill(k >= 0, -inf), 1)
            F.dropout(x, 0.5, False); F.dropout2d(x, 0.5, False); F.normalize(x); aten._softmax(x, 2, False)
            aten._log_softmax(x, 2, False); aten.native_dropout(x, 0.5, False)[0]; aten._prelu_kernel(x, w(6))
        """),
    ],
    "creation": _calls("""
        torch.zeros(m.shape); torch.ones(m.shape[0], 3, dtype=torch.int32); torch.full(m.shape, 2.5); torch.zeros_like(i)
        torch.ones_like(m); torch.full_like(i, 7); m.new_zeros(m.shape[1]); i.new_ones(2, 3); m.new_full(m.shape, m.shape[1])
        torch.empty(m.shape).fill_(3); torch.empty_like(m).zero_(); m.new_empty(m.shape).copy_(i[0]); torch.tensor([1, 2]) + 1
        torch.arange(m.shape[1]); torch.arange(1, m.shape[1], 2) * 1.0; torch.arange(m.shape[1], 0, -1); torch.arange(0, 1, 0.1)
        torch.arange(0.5, m.shape[1], 1.5); torch.linspace(-1, 1, 5); torch.linspace(m[0, 0], 3, 4); torch.logspace(0, 2, 3)
        torch.eye(m.shape[1]); torch.eye(2, 3); torch.scalar_tensor(m.shape[1]); torch.hann_window(8); torch.hamming_window(7, False)
        torch.blackman_window(6); torch.bartlett_window(5); m.clone(); aten._to_copy(m, dtype=torch.int32)
        torch.empty_strided((2, 3), (1, 2)).fill_(1); torch.empty_permuted((2, 3), (1, 0)).fill_(1)
    """),
    "sizes": _calls("""
        m * m.shape[1]; m / m.shape[1]; i + (m.shape[1] - 1) // 2; i + m.shape[1] % 3; m * m.shape[1] ** -0.5; i + m.numel()
        m * (m.shape[1] / 2); i + torch.sym_max(m.shape[1], 8); i + torch.sym_min(m.shape[1], 8); i - -m.shape[1] ** 2
        i + torch.sym_int(m.shape[1] * 0.7); m * torch.sym_sqrt(m.shape[1]); m + m[0, 0].item(); i + k[0, 0].item()
        m[:, : k[0, 0].item() + 1]; m.shape[1]; torch.div(m.shape[1], 2, rounding_mode="trunc"); torch.div(9, 2)
        i + torch.sym_ite(((n := m.shape[1]) < 8) & (n > 2), n << 1, n >> 1); i + torch.sym_ite(((n := m.shape[1]) == 7) | torch.sym_not(n != 9), 1, 2)
    """),
    "views": _calls("""
        x.view(x.shape[0], -1); x.reshape(-1, 6); x.transpose(1, 2).reshape(x.shape[0], x.shape[2], 24); x.flatten(2); x.ravel()
        x.unflatten(1, (2, -1)); x.view_as(y); x.flatten().reshape_as(y); m.unsqueeze(-1); x[:, :1].squeeze(1); x.squeeze(1)
        x[:, :1, None].squeeze(); x.permute(3, 0, 2, 1); m.t(); m.T; x.mT; x.swapaxes(0, 3); x.movedim((0, 1), (-1, 0)); x[1]
        x[..., -2]; x[:, :, -1]; x[:, 1:3, 2:]; x[:, :, :-2]; x[:, :, 1::2]; x[:, :, -3:]; x[..., :99]; w(20)[: m.shape[1]]
        x.narrow(2, 1, 3); x.narrow(3, -2, 2); m[:, None].expand(-1, 3, -1); w(6).expand_as(x); m.sum().expand(m.shape)
        torch.broadcast_tensors(m[:, :1], m[:1]); torch.atleast_1d(m.sum()); torch.atleast_2d(m[0]); torch.atleast_3d(m)
        x.contiguous(memory_format=torch.channels_last); x.detach(); x.split(4, 3); x.split([1, 3], 1); x.chunk(2, 1); x.unbind(1)
        x.split([2, x.shape[2] - 2], 2); x.tensor_split(4, 3); x.tensor_split([1, 2], 1); x.hsplit(2); x[0].vsplit([1]); x.dsplit([2])
        m.unfold(1, 3, 2); x.unfold(3, 2, 2); x.diagonal(1, 1, 3); x.diagonal(-1, 3, 1); m.view(torch.int32)
        torch.meshgrid(m[0], m[:, 0], indexing="xy"); torch.meshgrid(m[0], m[:, 0], w(2), indexing="ij"); aten.t_copy(m)
    """),
    "joining": _calls("""
        torch.cat([x, y], 2); torch.cat([m, i, torch.tensor([])], -1); torch.stack([x, y], -1); torch.hstack([m, m])
        torch.vstack([m, m[0]]); torch.dstack([m, m]); torch.column_stack([m, m[:, 0]]); x.flip(1, 2); m.fliplr(); m.flipud()
        m.rot90(3); m.repeat(2, 1, 3); m.tile(2); x.repeat_interleave(2, 1); m.repeat_interleave(2); m[0].repeat_interleave(k[0])
        x.roll((1, -2), (1, 2)); m.roll(3); F.pad(x, (1, 2, 0, 1)); F.pad(x, (-1, 2, 1, -2), value=3.0); F.pad(i, (0, m.shape[0]))
        F.pad(x, (2, 1, 1, 3), "reflect"); F.pad(x, (2, -1, 1, 0), "reflect"); F.pad(x, (2, 1, 0, 3), "replicate")
        F.pad(x, (2, 1, 1, 3), "circular"); aten.constant_pad_nd(m, (1, 1), 2); aten.reflection_pad1d(m, (1, 2)); x.tril(); x.triu(1)
        aten.replication_pad1d(m, (1, 2)); aten._pad_circular(x[0], (1, 1)); m.diag_embed(1); m.diag_embed(-1, 2, 0); m[0].diag()
        F.pixel_shuffle(x, 2); F.channel_shuffle(x, 2); F.unfold(x, (3, 2), (1, 2), 1, 2); m.diff(2); (i > 0).diff(prepend=k > 1)
        x.slice_scatter(y[:, :2], 1, 1, 3); x.slice_scatter(y[..., :3], 3, 1, None, 2); x.select_scatter(y[:, :, 0], 2, -1)
        x.diagonal_scatter(y.diagonal(0, 1, 3), 0, 1, 3); w(3, 4).clone().fill_diagonal_(5)
    """),
    "reductions": [
        *_each("x.{}()", "sum mean prod max min argmax argmin std var logsumexp(2).sum norm count_nonzero"),
        *_each(
            "x.{}(2, keepdim=True)", "sum mean prod max min argmax argmin std var logsumexp amax amin nansum nanmean"
        ),
        *_each("(i > 0).{}(1)", "all any sum cumsum amax"),
        *_each("m.{}(1)", "cumsum cumprod logcumsumexp sort argsort median"),
        *_each("torch.linalg.vector_norm(x, {}, (1, 2))", "0 1 2 3 inf -inf"),
        *_calls("""
            x.sum((0, -1)); i.mean(0, dtype=torch.float32); i.int().sum(); (i > 0).any(); x.var(1, correction=0); x.aminmax(dim=1)
            torch.var_mean(x, (1, 2)); torch.std_mean(x, 3, False); x.norm(1, 2); torch.linalg.norm(x, dim=(1, 2)); m.median()
            torch.linalg.norm(x[0, :, 0], 1); torch.linalg.matrix_norm(x); torch.dist(x, y); torch.cdist(x, y, 1.5); w(3, 3).trace()
            F.pairwise_distance(m, m * 2); F.cosine_similarity(x, y); x.topk(3, 2); m.topk(2, largest=False); m.kthvalue(2)
            i.sort(stable=True, descending=True); F.mse_loss(x, y); F.l1_loss(x, y, reduction="sum"); aten.frobenius_norm(m, [1])
            aten.norm(m, 3)
        """),
    ],
    "products": _calls("""
        x @ y.mT; x @ w(6, 3); x @ w(6); w(4) @ x.transpose(1, 2); m[0] @ m[1]; m.mm(m.T); x[0].bmm(y[0].mT); m.mv(m[0]); m[0].dot(m[1])
        m[0].outer(m[1]); x.inner(w(2, 6)); F.linear(x, w(5, 6), w(5)); F.linear(x[0, 0, 0], w(5, 6)); F.linear(x, w(6))
        torch.addmm(w(1), m, m.T, beta=2, alpha=3); torch.addmv(w(1), m, m[0]); torch.addr(m, m[:, 0], m[0], beta=0)
        torch.baddbmm(w(1), x[0], y[0].mT, alpha=0.5); torch.addbmm(w(1), x[0], y[0].mT); torch.tensordot(x, w(6, 4, 2), ([1, 3], [1, 0]))
        torch.tensordot(x, w(1, 2), 1); F.bilinear(x, y, w(2, 6, 6), w(2)); torch.einsum("bhqd,bhkd->bhqk", x, y); torch.einsum("...d,ed", x, w(3, 6))
        torch.einsum("c,cd,de->ec", w(4), x[0, :, 0], w(6, 2)); torch.einsum("bcld->lb", x); torch.einsum("ab,ab->a", m, m[:1])
        torch.cross(x[:, :3], y[:, :3], dim=1); torch.linalg.cross(x[..., :3], y[..., 3:]); torch.linalg.vecdot(x, y); torch.kron(x[0, :, 0], w(2, 2))
    """),
    "indexing": _calls("""
        F.embedding(k, w(4, 3)); x.index_select(1, k[0]); m.gather(1, k); x.gather(1, k[:, None, :, None]); x[:, k]; x[:, -k]
        x[:, k, k]; x[:, k[0], :, -k[1]]; m[m > 0]; x[:, :, m[0] > 0]; m.take(-k); x[0, :, 0].take_along_dim(k[:1, :3], 1)
        i.nonzero(); (k[0, 0] + 1).nonzero().sum(1); torch.where(i > 0); m.masked_select(k > 1); m.masked_scatter(k > 1, x); put(m, m > 0, 0); put(m, k > 1, i[k > 1] * 1.0)
        put(x, (slice(None), torch.tensor([3, -4])), y[:, :2]); put(x, (torch.tensor([0, 1]), slice(None), torch.tensor([2, 1])), 5)
        m.index_put((k[0] % 2,), m[0], True); x.index_copy(1, torch.tensor([2, 0]), y[:, :2]); m.index_add(1, k[0], m, alpha=2)
        x.index_fill(3, k[0], 2); m.scatter(1, k, 2); m.scatter(1, m.argsort(1), m); m.scatter_add(1, k[:, :3], m)
        m.scatter_reduce(1, k, m, "amax"); m.scatter_reduce(1, k, m, "mean", include_self=False); m.scatter_reduce(1, k, m, "prod")
        F.one_hot(k, 5); torch.searchsorted(m.sort()[0], m * 2); torch.bucketize(i, torch.tensor([-3, 0, 4]), right=True); torch.isin(i, k[0])
        F.embedding_bag(k, w(4, 3)); F.embedding_bag(k[0], w(4, 3), torch.tensor([0, 2, 2]), mode="max", padding_idx=1)
    """),
    "writing in place": _calls("""
        after(t := x.clone(), t.relu_(), t.add_(y, alpha=2)); after(t := i.int(), t.mul_(k)); after(t := i > 0, t.__iand__(k > 1))
        after(t := x.clone(), t[:, 1:3].mul_(2), t[..., -1].zero_(), t[:, :, ::2].add_(1)); after(t := x.clone(), t[:, :, -2:].neg_())
        after((t := x.clone())[0], t.add_(1)); after((t := x.clone()).permute(2, 0, 1, 3)[1], t.view(-1, 6)[:, 2].fill_(9))
        after(t := x.clone(), t.flatten(1)[:, 3:30].sigmoid_()); after(t := x.clone(), t.transpose(1, 2).flatten(2).zero_())
        after(t := x.clone(), t.mT.contiguous().zero_()); after(t := x.clone(), t.contiguous().float().zero_())
        after(t := x.clone(), t.to(torch.float32, copy=True).zero_()); after(t := x.clone(), t.chunk(2, 1)[1].copy_(y[:, :1]))
        after(t := x.clone(), t.unbind(1)[2].exp_()); after(t := x.clone(), t.diagonal(0, 1, 3).zero_()); after(t := m.clone(), t.t_())
        after(t := m.clone(), t.unsqueeze_(1).add_(1)); after((t := m.clone()) * 1, t.zero_()); after(t := m.clone(), (t + 0).zero_())
        after(t := m.clone(), F.dropout(t, 0.5, False).zero_()); after(t := x.clone(), t[:, torch.tensor([1])].zero_())
        after((t := m.clone()).expand(3, -1, -1), t.expand(2, -1, -1)[0, :, 1:].mul_(2)); after(t := m.clone(), t.unfold(1, 3, 1)[:, 0].zero_())
    """),
    "convolutions": _calls("""
        F.conv2d(x, w(3, 4, 3, 2), w(3), 2, (1, 0)); F.conv2d(x, w(4, 1, 3, 3), None, 1, 2, 2, 4); F.conv2d(x, w(6, 2, 2, 2), padding="same", groups=2)
        F.conv2d(x[0], w(3, 4, 1, 1)); F.conv1d(x[..., 0], w(3, 4, 3), w(3), 2, 1); F.conv3d(x[:, None], w(2, 1, 2, 3, 2), padding=1)
        F.conv_transpose2d(x, w(4, 3, 3, 2), w(3), 2, 1, (1, 0)); F.conv_transpose1d(x[..., 0], w(4, 1, 4), None, 2, groups=2)
        aten.convolution(x, w(4, 2, 2, 2), None, [2], [0], [1], True, [0], 1)
    """),
    "pools": _calls("""
        F.max_pool2d(x, 3, 2, 1); F.max_pool2d(x, 2, return_indices=True); F.max_pool1d(x[:, :, 0], 2, 1, dilation=2); F.max_pool3d(x, 2)
        F.avg_pool2d(x, 3, 2, 1); F.avg_pool2d(x, 3, 1, 1, count_include_pad=False); F.avg_pool2d(x, 2, divisor_override=3); F.avg_pool1d(m, 2)
        F.adaptive_avg_pool2d(x, 1); F.adaptive_avg_pool2d(x, (3, 4)); F.adaptive_avg_pool1d(x[0], 3); F.adaptive_max_pool2d(x, (4, 8))
        F.adaptive_max_pool1d(x[0], 2); F.adaptive_avg_pool3d(x, (2, 1, 3)); aten._adaptive_avg_pool2d(x, (2, 2))
    """),
    "normalization": _calls("""
        F.batch_norm(x, w(4), w(4) + 2, w(4), w(4)); F.batch_norm(x, None, None, training=True); F.batch_norm(x[:, :, 0, 0], w(4), w(4) + 2)
        F.instance_norm(x); F.instance_norm(x, w(4), w(4) + 2, use_input_stats=False); F.group_norm(x, 2, w(4), w(4)); F.layer_norm(x, (6,), w(6), w(6))
        F.layer_norm(x.transpose(1, 2), (4, 6)); F.rms_norm(x, (6,), w(6)); torch._weight_norm(x[0, :, 0], w(1, 6), 1); F.local_response_norm(x, 3)
        aten.native_layer_norm(x, (6,), None, w(6), 0.1); aten._native_batch_norm_legit_no_training(x, None, None, w(4), w(4) + 2, 0.1, 0.1)[0]
    """),
    "resizing": [
        *_each("F.interpolate(x, (9, 4), mode='{}')", "nearest nearest-exact bilinear bicubic area"),
        *_each("F.interpolate(x, scale_factor=2, mode='{}')", "nearest nearest-exact bilinear bicubic"),
        *_each("F.interpolate(x, scale_factor=1.5, mode='{}')", "nearest bilinear bicubic"),
        *_each("F.interpolate(x, scale_factor=1.5, mode='{}', align_corners=True)", "bilinear bicubic"),
        *_each("F.interpolate(x, (3, 4), mode='{}', antialias=True)", "bilinear bicubic"),
        *_calls("""
            F.interpolate(x[0], 9, mode="linear"); F.interpolate(x[..., 0], scale_factor=3); F.interpolate(x, (1, 1), mode="bilinear")
            F.interpolate(x[:, None], (2, 9, 5), mode="trilinear"); F.interpolate(x[:, None], scale_factor=2)
            F.grid_sample(x, y[..., :2], align_corners=False); F.grid_sample(x, y[..., :2], "bicubic", "reflection", True)
            F.grid_sample(x, y[..., :2], "nearest", "border", False); F.affine_grid(y[:, :2, 0, :3], (x.shape[0], 1, 4, 5), False)
        """),
    ],
    "attention": [
        f"F.scaled_dot_product_attention({arguments})"
        for arguments in _calls("""
            x, y, y; x, y, x, is_causal=True, scale=0.3; x, y, y, k[:, None, None] > 0; x, y, y, (k[:, None] > k[..., None])[:, None]
            x, y, y, m.masked_fill(k > 1, -inf)[:, None, :, None]; x, y[:, :2], y[:, 2:], enable_gqa=True; x[0], y[0, :, :5], y[1, :, :5]
            x[:, :, :3], y, y, is_causal=True; x, y, y, torch.where(k > 0, torch.finfo().min, -inf)[:, None, None]
            x[0, 0], y[0, 0], y[0, 0]; x[:, :, None], y[:, None], y[:1, None], k[:, None, None, None] > 0
        """)
    ],
    "spectra": _calls("""
        torch.fft.rfft(x).abs(); torch.view_as_real(torch.fft.fft(x, 8, 1, "ortho")); torch.fft.irfft(torch.complex(x, y)); torch.fft.ifft(x).real
        torch.fft.fft2(x, dim=(1, 3)).imag; torch.fft.irfftn(torch.fft.rfftn(x, dim=(1, 3), norm="forward"), (4, 6), (1, 3)); torch.fft.fftshift(x, 3)
        torch.fft.ifftshift(m); torch.view_as_real(torch.view_as_complex(x.unflatten(3, (3, 2))) * torch.polar(w(3), w(3)).conj())
        torch.complex(x, y).angle(); torch.stft(x.flatten(1), 16, 4, 12, torch.hann_window(12), return_complex=True).abs()
    """),
}

STATIC = {
    "static": _calls("""
        F.max_pool2d(x, 2, ceil_mode=True); F.avg_pool2d(x, 3, 2, 1, ceil_mode=True); F.avg_pool2d(x, 2, 3, 1, True, False); F.pixel_unshuffle(x[:, :, :6], 2)
        F.max_unpool2d(*F.max_pool2d(x, 2, return_indices=True), 2); F.fold(F.unfold(x, 3, 1, 1, 2), (7, 6), 3, 1, 1, 2); x.as_strided((3, 4), (5, 2), 7)
        F.interpolate(x, scale_factor=0.7, mode="bilinear"); F.interpolate(x, scale_factor=1.3); aten.native_group_norm(x, None, None, 2, 4, 42, 2, 0.1)[0]
        torch.linalg.inv(a := x[0, :, :3, :3] + 4 * torch.eye(3)); torch.linalg.det(x[..., :3, :3]); torch.linalg.solve(w(3, 3) + 4 * torch.eye(3), x[0, :, :3])
        torch.linalg.cholesky(m @ m.T + torch.eye(2)); torch.istft(torch.stft(x.flatten(1), 16, window=w(16), return_complex=True), 16, window=w(16))
        aten.as_strided_scatter(x, y[0, 0, :2], (2, 6), (9, 1), 3); aten._trilinear(x[0, 0], w(2, 6, 6), y[0, 0], [1, 3], [0], [1, 2], [2, 3])
        aten._linalg_det(x[..., :3, :3])[0]; aten._linalg_solve_ex(w(3, 3) + 4 * torch.eye(3), x[0, :, :3])[0]; torch.linalg.cholesky_ex(m @ m.T)[0]
        aten.rrelu_with_noise_functional(x, y)[0]; torch.ops.prims.broadcast_in_dim(m, (2, 3, 7), (0, 2))
        torch.repeat_interleave(k[0]); aten._scaled_dot_product_flash_attention_for_cpu(x, y, y)[0]; torch.norm_except_dim(x, 1, 2)
        aten._weight_norm_interface(x, w(2, 1, 1, 1)); F.max_pool1d(m, 2, return_indices=True); F.adaptive_max_pool3d(x, 3)
        F.max_unpool3d(*F.max_pool3d(x[:, :, :6], 2, return_indices=True), 2); aten._adaptive_avg_pool3d(x, (2, 7, 3)); aten.inverse(m @ m.T)
        torch.linalg.inv_ex(m @ m.T)[0]; aten.det(m @ m.T); torch.complex(x, y).mH.imag; torch.fft.ifftn(torch.fft.fftn(m)).real
        torch.fft.irfft2(torch.fft.rfft2(x)); torch.fft.ifft2(m).imag; F.interpolate(x[0], 4, mode="nearest-exact")
        F.interpolate(x[None], (3, 9, 4), mode="nearest-exact")
        aten._fft_r2c(x, [3], 1, True).abs(); aten._fft_c2c(torch.complex(x, y), [2], 2, False).real; aten._fft_c2r(torch.complex(x, y), [3], 2, 10)
    """)
}
