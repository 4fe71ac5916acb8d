#pragma once

#include <tenon/onnx.hpp>
#include <tenon/quantize.hpp>
#include <tenon/tenon.hpp>

#include <initializer_list>
#include <string>

/// Defines a function that the program runs.
#define PART(name)                                              \
  static void part_##name();                                    \
  static const int added_##name = add_part(#name, part_##name); \
  static void part_##name()

#define CHECK(...) check(static_cast<bool>(__VA_ARGS__), #__VA_ARGS__, __FILE__, __LINE__)

/// Holds an array to what the release gave for the same expression.
#define AS_RELEASED(...) \
  check(is_as_released(#__VA_ARGS__, __VA_ARGS__), #__VA_ARGS__, __FILE__, __LINE__)

#define THROWS(Kind, ...)                              \
  try {                                                \
    __VA_ARGS__;                                       \
    check(false, "throws " #Kind, __FILE__, __LINE__); \
  } catch (const Kind& error) {                        \
    CHECK(*error.what() != '\0');                      \
  }

int add_part(const char* name, void (*part)());
void check(bool holds, const char* what, const char* file, int line);
bool is_as_released(const std::string& expression, const tenon::NDArray& actual);

/// Whether shapes and dtypes are equal, and values within a share of the largest.
bool near(const tenon::NDArray& actual, const tenon::NDArray& expected, double share = 1e-4);
bool holds(const tenon::NDArray& array, std::initializer_list<double> values);

/// Distinct f32 values between -0.9 and 0.9.
tenon::NDArray wave(const tenon::Shape& shape, int phase = 0);

/// The path of a file that the release wrote, and of one that may be written.
std::string stored(const std::string& name);
std::string scratch(const std::string& name);
