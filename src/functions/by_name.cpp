#include "functions/by_name.hpp"

#include <algorithm>

#include "ops/recurrent.hpp"
#include "runtime/dispatch/recording.hpp"
#include "tenon/tenon.hpp"

namespace tenon {
namespace {

using Named = const NamedCall&;

/// A generator at the start of the attribute `seed`, for one call.
struct Seeded {
  explicit Seeded(Named c) : generator(c.integer("seed")) {}
  operator Generator&() { return generator; }

  Generator generator;
};

Operand number_in(const Attribute& value) {
  if (value.kind() == Attribute::Kind::integer) return value.integer();
  return value.kind() == Attribute::Kind::boolean ? double(value.boolean()) : value.real();
}

DType dtype_in(Named c) { return c.dtype().value_or(DType::f32); }
SortOptions sorting(Named c) { return {c.integer("axis"), c.flag("descending")}; }
ReduceOptions reducing(Named c) { return {c.integers("axes"), c.flag("keep_dims")}; }
VarianceOptions varying(Named c) {
  return {c.integers("axes"), c.real("correction"), c.flag("keep_dims")};
}
CloseOptions closeness(Named c) { return {c.real("rtol"), c.real("atol"), c.flag("equal_nan")}; }
StftOptions framing_in(Named c) {
  return {c.optional_integer("hop_length"), c[1], c.flag("center")};
}
LossReduction reduction_in(Named c) {
  return LossReduction(c.choice("reduction", "mean sum none"));
}
KaimingOptions kaiming_in(Named c) { return {c.real("slope"), c.flag("fan_out"), dtype_in(c)}; }

bool any_may_need_gradient(const Arrays& inputs) {
  return std::ranges::any_of(inputs, [](auto& x) { return x.defined() && may_need_gradient(x); });
}

/// The results of a recurrent layer, from the operator that also keeps a record for the gradient.
Arrays with_record(const char* op, Named c) {
  // Unlike `call`, this passes over an operator of the same name that a program has registered.
  Arrays results = sized::call(op, c.inputs, c.attributes, {});
  results.pop_back();
  return results;
}

constexpr ComposedFunction composed[] = {
    {"allclose", "a b", "y", "rtol=1.e-5 atol=1.e-8 equal_nan=false",
     [](Named c) -> Arrays { return {all(isclose(c[0], c[1], closeness(c)))}; }},
    {"argsort", "x", "indices", "axis=-1 descending=false",
     [](Named c) -> Arrays { return {argsort(c[0], sorting(c))}; }},
    {"bernoulli", "probabilities", "y", "seed",
     [](Named c) -> Arrays { return {bernoulli(c[0], Seeded(c))}; }},
    {"binary_cross_entropy_with_logits", "logits target weight? pos_weight?", "loss",
     "reduction=mean",
     [](Named c) -> Arrays {
       return {binary_cross_entropy_with_logits(c[0], c[1], {c[2], c[3], reduction_in(c)})};
     }},
    {"bincount", "x weights?", "y", "minlength=0",
     [](Named c) -> Arrays { return {bincount(c[0], {c[1], c.integer("minlength")})}; }},
    {"count_nonzero", "x", "y", "axes=[] keep_dims=false",
     [](Named c) -> Arrays { return {count_nonzero(c[0], reducing(c))}; }},
    {"cross_entropy", "logits labels class_weights?", "loss",
     "reduction=mean ignore_index=-100 label_smoothing=0.",
     [](Named c) -> Arrays {
       return {
           cross_entropy(c[0], c[1], c[2],
                         {reduction_in(c), c.integer("ignore_index"), c.real("label_smoothing")})};
     },
     [](const Arrays& in) {
       return in.size() > 1 && in[1].defined() && is_floating(in[1].dtype());
     }},
    {"diag_embed", "x", "y", "offset=0",
     [](Named c) -> Arrays { return {diag_embed(c[0], c.integer("offset"))}; }},
    {"diagonal", "x", "y", "offset=0 axis1=0 axis2=1",
     [](Named c) -> Arrays {
       return {diagonal(c[0], {c.integer("offset"), c.integer("axis1"), c.integer("axis2")})};
     }},
    {"eigvalsh", "a", "eigenvalues", "", [](Named c) -> Arrays { return {eigvalsh(c[0])}; }},
    {"einsum", "x...", "y", "equation",
     [](Named c) -> Arrays { return {einsum(c.needed("equation").text(), c.inputs)}; }},
    {"empty_like", "x", "y", "dtype",
     [](Named c) -> Arrays { return {empty_like(c[0], c.dtype())}; }},
    {"eye", "", "y", "rows columns diagonal=0 dtype=f32",
     [](Named c) -> Arrays {
       return {eye(c.integer("rows"),
                   {c.optional_integer("columns"), c.integer("diagonal"), dtype_in(c)})};
     }},
    {"flatten", "x", "y", "first=1 last=-1",
     [](Named c) -> Arrays { return {flatten(c[0], c.integer("first"), c.integer("last"))}; }},
    {"full_like", "x", "y", "value dtype",
     [](Named c) -> Arrays { return {full_like(c[0], number_in(c.needed("value")), c.dtype())}; }},
    {"gru", Gru::names.inputs, Gru::names.outputs,
     "direction=forward clip linear_before_reset=false",
     [](Named c) { return with_record("gru_training", c); }, any_may_need_gradient},
    {"hann_window", "", "y", "length dtype=f32",
     [](Named c) -> Arrays { return {hann_window(c.integer("length"), dtype_in(c))}; }},
    {"huber_loss", "x target", "loss", "reduction=mean delta=1.",
     [](Named c) -> Arrays {
       return {huber_loss(c[0], c[1], {reduction_in(c), c.real("delta")})};
     }},
    {"inv", "a", "y", "", [](Named c) -> Arrays { return {inv(c[0])}; }},
    {"irfft", "x", "y", "n axis=-1",
     [](Named c) -> Arrays { return {irfft(c[0], {c.optional_integer("n"), c.integer("axis")})}; }},
    {"isclose", "a b", "y", "rtol=1.e-5 atol=1.e-8 equal_nan=false",
     [](Named c) -> Arrays { return {isclose(c[0], c[1], closeness(c))}; }},
    {"isinf", "x", "y", "", [](Named c) -> Arrays { return {isinf(c[0])}; }},
    {"isnan", "x", "y", "", [](Named c) -> Arrays { return {isnan(c[0])}; }},
    {"istft", "x window?", "y", "n_fft hop_length center=true",
     [](Named c) -> Arrays { return {istft(c[0], c.integer("n_fft"), framing_in(c))}; }},
    {"kaiming_normal", "", "y", "shape seed slope=0. fan_out=false dtype=f32",
     [](Named c) -> Arrays {
       return {kaiming_normal(c.integers("shape"), Seeded(c), kaiming_in(c))};
     }},
    {"kaiming_uniform", "", "y", "shape seed slope=0. fan_out=false dtype=f32",
     [](Named c) -> Arrays {
       return {kaiming_uniform(c.integers("shape"), Seeded(c), kaiming_in(c))};
     }},
    {"kl_div", "log_probs target", "loss", "reduction=mean log_target=false",
     [](Named c) -> Arrays {
       const auto reduction = KlReduction(c.choice("reduction", "mean sum none batchmean"));
       return {kl_div(c[0], c[1], {reduction, c.flag("log_target")})};
     }},
    {"l1_loss", "x target", "loss", "reduction=mean",
     [](Named c) -> Arrays { return {l1_loss(c[0], c[1], {reduction_in(c)})}; }},
    {"linspace", "", "y", "start stop count endpoint=true dtype=f32",
     [](Named c) -> Arrays {
       return {linspace(c.real("start"), c.real("stop"), c.integer("count"),
                        {c.flag("endpoint"), dtype_in(c)})};
     }},
    {"lstm", Lstm::names.inputs, Lstm::names.outputs, "direction=forward clip couple_gates=false",
     [](Named c) { return with_record("lstm_training", c); }, any_may_need_gradient},
    {"matrix_norm", "x", "y", "kind=frobenius",
     [](Named c) -> Arrays {
       return {matrix_norm(
           c[0], MatrixNorm(c.choice("kind", "frobenius nuclear spectral column_sums row_sums")))};
     }},
    {"median", "x", "y", "axes=[] keep_dims=false",
     [](Named c) -> Arrays { return {median(c[0], reducing(c))}; }},
    {"meshgrid", "vectors...", "grids...", "indexing=ij",
     [](Named c) -> Arrays {
       return meshgrid(c.inputs, GridOrder(c.choice("indexing", "ij xy")));
     }},
    {"moveaxis", "x", "y", "source destination",
     [](Named c) -> Arrays {
       return {moveaxis(c[0], c.integers("source"), c.integers("destination"))};
     }},
    {"multinomial", "weights", "classes", "count seed replacement=false",
     [](Named c) -> Arrays {
       return {multinomial(c[0], c.integer("count"), Seeded(c), {c.flag("replacement")})};
     }},
    {"nan_to_num", "x", "y", "nan=0. posinf neginf",
     [](Named c) -> Arrays {
       return {
           nan_to_num(c[0], {c.real("nan"), c.optional_real("posinf"), c.optional_real("neginf")})};
     }},
    {"norm", "x", "y", "axes=[] keep_dims=false p=2.",
     [](Named c) -> Arrays {
       return {norm(c[0], {c.real("p"), c.integers("axes"), c.flag("keep_dims")})};
     }},
    {"ones_like", "x", "y", "dtype",
     [](Named c) -> Arrays { return {ones_like(c[0], c.dtype())}; }},
    {"outer", "a b", "y", "", [](Named c) -> Arrays { return {outer(c[0], c[1])}; }},
    {"rand_like", "x", "y", "seed", [](Named c) -> Arrays { return {rand_like(c[0], Seeded(c))}; }},
    {"randn_like", "x", "y", "seed",
     [](Named c) -> Arrays { return {randn_like(c[0], Seeded(c))}; }},
    {"repeat", "x repeats", "y", "axis",
     [](Named c) -> Arrays { return {repeat(c[0], c[1], c.optional_integer("axis"))}; }},
    {"rfft", "x", "y", "n axis=-1",
     [](Named c) -> Arrays { return {rfft(c[0], {c.optional_integer("n"), c.integer("axis")})}; }},
    {"roll", "x", "y", "shifts axes=[]",
     [](Named c) -> Arrays { return {roll(c[0], c.integers("shifts"), c.integers("axes"))}; }},
    {"sort", "x", "values", "axis=-1 descending=false",
     [](Named c) -> Arrays { return {sort(c[0], sorting(c))}; }},
    {"squeeze", "x", "y", "axes=[]",
     [](Named c) -> Arrays { return {squeeze(c[0], c.integers("axes"))}; }},
    {"stack", "x...", "y", "axis=0",
     [](Named c) -> Arrays { return {stack(c.inputs, c.integer("axis"))}; }},
    {"std", "x", "y", "axes=[] keep_dims=false correction=1.",
     [](Named c) -> Arrays { return {tenon::std(c[0], varying(c))}; }},
    {"stft", "x window?", "y", "n_fft hop_length center=true",
     [](Named c) -> Arrays { return {stft(c[0], c.integer("n_fft"), framing_in(c))}; }},
    {"svd", "a", "u s vh", "full_matrices=true",
     [](Named c) -> Arrays {
       const SvdResult parts = svd(c[0], {c.flag("full_matrices")});
       return {parts.u, parts.s, parts.vh};
     }},
    {"svdvals", "a", "s", "", [](Named c) -> Arrays { return {svdvals(c[0])}; }},
    {"tensordot", "a b", "y", "a_axes b_axes",
     [](Named c) -> Arrays {
       return {tensordot(c[0], c[1], c.integers("a_axes"), c.integers("b_axes"))};
     }},
    {"tile", "x", "y", "repeats",
     [](Named c) -> Arrays { return {tile(c[0], c.integers("repeats"))}; }},
    {"trace", "x", "y", "offset=0",
     [](Named c) -> Arrays { return {trace(c[0], c.integer("offset"))}; }},
    {"unique", "x", "values", "", [](Named c) -> Arrays { return {unique(c[0])}; }},
    {"unique_all", "x", "values indices inverse_indices counts", "",
     [](Named c) -> Arrays {
       const UniqueResult all = unique_all(c[0]);
       return {all.values, all.indices, all.inverse_indices, all.counts};
     }},
    {"unsqueeze", "x", "y", "axes",
     [](Named c) -> Arrays { return {unsqueeze(c[0], c.integers("axes"))}; }},
    {"unstack", "x", "parts...", "axis=0",
     [](Named c) -> Arrays { return unstack(c[0], c.integer("axis")); }},
    {"var", "x", "y", "axes=[] keep_dims=false correction=1.",
     [](Named c) -> Arrays { return {var(c[0], varying(c))}; }},
    {"xavier_normal", "", "y", "shape seed gain=1. dtype=f32",
     [](Named c) -> Arrays {
       return {xavier_normal(c.integers("shape"), Seeded(c), {c.real("gain"), dtype_in(c)})};
     }},
    {"xavier_uniform", "", "y", "shape seed gain=1. dtype=f32",
     [](Named c) -> Arrays {
       return {xavier_uniform(c.integers("shape"), Seeded(c), {c.real("gain"), dtype_in(c)})};
     }},
    {"zeros_like", "x", "y", "dtype",
     [](Named c) -> Arrays { return {zeros_like(c[0], c.dtype())}; }},
};

static_assert(std::ranges::is_sorted(composed, {}, [](const ComposedFunction& function) {
  return std::string_view(function.name);
}));

}  // namespace

std::span<const ComposedFunction> composed_function_table() { return composed; }

}  // namespace tenon
