// Every member function can be held in a pointer of the type that it was released with.

#include "harness.hpp"

using namespace tenon;

template <class Class, class Signature>
void member(Signature Class::*pointer) { CHECK(pointer != nullptr); }

template <class Signature>
void static_member(Signature* pointer) { CHECK(pointer != nullptr); }

PART(members) {
  member<Attribute, const std::string&() const>(&Attribute::name);
  member<Attribute, Attribute::Kind() const>(&Attribute::kind);
  member<Attribute, bool() const>(&Attribute::boolean);
  member<Attribute, int64_t() const>(&Attribute::integer);
  member<Attribute, double() const>(&Attribute::real);
  member<Attribute, const std::string&() const>(&Attribute::text);
  member<Attribute, Dims() const>(&Attribute::integers);
  member<Attribute, std::vector<double>() const>(&Attribute::reals);
  member<Compiled, Arrays(const Arrays&) const>(&Compiled::operator());
  member<Compiled, Arrays(const Arrays&, const Arrays&) const>(&Compiled::run);
  member<Compiled, ProgramInfo(const Arrays&) const>(&Compiled::prepare);
  member<Compiled, std::string(const Arrays&) const>(&Compiled::graphviz);
  member<Compiled, size_t() const>(&Compiled::programs);
  static_member<Dims(size_t, int64_t)>(&Dims::filled);
  member<Dims, size_t() const>(&Dims::size);
  member<Dims, bool() const>(&Dims::empty);
  member<Dims, int64_t(size_t) const>(&Dims::operator[]);
  member<Dims, int64_t&(size_t)>(&Dims::operator[]);
  member<Dims, int64_t() const>(&Dims::back);
  member<Dims, int64_t&()>(&Dims::back);
  member<Dims, const int64_t*() const>(&Dims::data);
  member<Dims, const int64_t*() const>(&Dims::begin);
  member<Dims, const int64_t*() const>(&Dims::end);
  member<Dims, int64_t*()>(&Dims::begin);
  member<Dims, int64_t*()>(&Dims::end);
  member<Dims, void(int64_t)>(&Dims::push_back);
  member<Dims, void(size_t, int64_t)>(&Dims::insert);
  member<Dims, void(size_t)>(&Dims::erase);
  member<Dims, Dims(size_t, size_t) const>(&Dims::slice);
  member<Dims, Dims(const Dims&) const>(&Dims::joined);
  member<Dims, int64_t() const>(&Dims::product);
  member<Dims, bool(const Dims&) const>(&Dims::operator==);
  member<AtomicFile, void(std::string_view)>(&AtomicFile::write);
  member<AtomicFile, void()>(&AtomicFile::commit);
  member<MappedFile, std::string_view() const>(&MappedFile::bytes);
  member<MappedFile, const std::shared_ptr<const void>&() const>(&MappedFile::owner);
  member<MappedFile, void(size_t, size_t, void*) const>(&MappedFile::read);
  static_member<Layout(const Shape&)>(&Layout::row_major);
  static_member<Layout(const Shape&)>(&Layout::channels_last);
  static_member<Layout(const Shape&, const Dims&)>(&Layout::ordered);
  static_member<Layout(const Shape&, int, int)>(&Layout::blocked);
  member<Layout, bool() const>(&Layout::is_blocked);
  member<Layout, bool(const Layout&) const>(&Layout::operator==);
  member<NamedArrays, const NDArray&(std::string_view) const>(&NamedArrays::at);
  member<NamedArrays, NDArray&(std::string_view)>(&NamedArrays::at);
  member<NamedArrays, NDArray&(std::string_view)>(&NamedArrays::operator[]);
  member<NamedArrays, const NDArray&(std::string_view) const>(&NamedArrays::operator[]);
  member<NamedArrays, NamedArrays::const_iterator(std::string_view) const>(&NamedArrays::find);
  member<NamedArrays, bool(std::string_view) const>(&NamedArrays::contains);
  member<NamedArrays, std::vector<std::string>() const>(&NamedArrays::names);
  member<NamedArrays, Arrays() const>(&NamedArrays::arrays);
  member<NamedArrays, size_t() const>(&NamedArrays::size);
  member<NamedArrays, bool() const>(&NamedArrays::empty);
  member<NamedArrays, NamedArrays::const_iterator() const>(&NamedArrays::begin);
  member<NamedArrays, NamedArrays::const_iterator() const>(&NamedArrays::end);
  member<NDArray, bool() const>(&NDArray::defined);
  member<NDArray, const Shape&() const>(&NDArray::shape);
  member<NDArray, DType() const>(&NDArray::dtype);
  member<NDArray, size_t() const>(&NDArray::rank);
  member<NDArray, int64_t() const>(&NDArray::size);
  member<NDArray, int64_t(int64_t) const>(&NDArray::size);
  member<NDArray, Layout() const>(&NDArray::layout);
  member<NDArray, bool(const Layout&) const>(&NDArray::has_layout);
  member<NDArray, bool() const>(&NDArray::is_contiguous);
  member<NDArray, bool() const>(&NDArray::is_writable);
  member<NDArray, bool(const NDArray&) const>(&NDArray::shares_storage);
  member<NDArray, NDArray() const>(&NDArray::copy);
  member<NDArray, NDArray(DType) const>(&NDArray::astype);
  member<NDArray, NDArray(const Layout&) const>(&NDArray::to_layout);
  member<NDArray, NDArray() const>(&NDArray::contiguous);
  member<NDArray, void(const NDArray&)>(&NDArray::copy_from);
  member<NDArray, void(double)>(&NDArray::fill);
  member<NDArray, void(void*, DType) const>(&NDArray::read);
  member<NDArray, StridedData() const>(&NDArray::strided_data);
  member<NDArray, StridedData()>(&NDArray::mutable_strided_data);
  member<NDArray, void()>(&NDArray::freeze);
  member<NDArray, NDArray&(bool)>(&NDArray::set_requires_grad);
  member<NDArray, bool() const>(&NDArray::requires_grad);
  member<NDArray, NDArray() const>(&NDArray::detach);
  member<Profiler, const std::vector<CallReport>&() const>(&Profiler::calls);
  member<Profiler, std::vector<ProfileRow>() const>(&Profiler::rows);
  member<Profiler, std::string() const>(&Profiler::table);
  member<Profiler, void()>(&Profiler::clear);
  member<Model, const ModelInfo&() const>(&Model::info);
  member<Model, const std::vector<ValueInfo>&() const>(&Model::inputs);
  member<Model, const std::vector<ValueInfo>&() const>(&Model::outputs);
  member<Model, NamedArrays(const NamedArrays&) const>(&Model::run);
  member<Model, NamedArrays(const NamedArrays&, const NamedArrays&) const>(&Model::run);
  member<Model, void(const NamedShapes&) const>(&Model::prepare);
  member<Model, std::string(const NamedShapes&) const>(&Model::graphviz);
  member<Optimizer, void(const NamedArrays&)>(&Optimizer::step);
  member<Optimizer, double() const>(&Optimizer::learning_rate);
  member<Optimizer, void(double)>(&Optimizer::set_learning_rate);
  member<Optimizer, int64_t() const>(&Optimizer::steps);
  member<Optimizer, const NamedArrays&() const>(&Optimizer::parameters);
  member<Optimizer, const NamedArrays&() const>(&Optimizer::state);
  member<Generator, uint64_t() const>(&Generator::seed);
  member<Generator, uint64_t() const>(&Generator::draws);
  member<Generator, uint64_t()>(&Generator::draw);
  member<ArraySpec, bool(const ArraySpec&) const>(&ArraySpec::operator==);
  static_member<Scope(std::string_view, std::string_view)>(&Scope::named);
}
