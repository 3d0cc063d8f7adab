// Small string helpers.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace pkdb {

std::string_view trim(std::string_view text);
std::vector<std::string> split(std::string_view text, char separator);
std::vector<std::string> split_words(std::string_view text);
// Splits as a shell would, but expands nothing. Throws Error if a quotation is left open.
std::vector<std::string> split_quoted(const std::string& text);
// The first word, and the rest without leading space.
std::pair<std::string, std::string> split_first_word(std::string_view text);

// The whole text as a decimal integer, or as a hexadecimal one after 0x.
std::optional<int64_t> parse_integer(std::string_view text);

// The whole text as a finite number from 0.
std::optional<double> parse_amount(const std::string& text);
// As Python writes it.
std::string python_float(float value);
std::string python_float(double value);

std::string to_hex(std::string_view bytes);
// Throws Error on anything but pairs of hexadecimal digits.
std::string from_hex(std::string_view hex);

std::string base_name(std::string_view path);
// "1 warp", "4 warps".
std::string counted(uint64_t count, std::string_view noun);
// Sorted numbers as "0-2,5".
std::string number_ranges(const std::vector<uint64_t>& sorted);
// A line a row, with the columns lined up.
std::string as_table(const std::vector<std::vector<std::string>>& rows);

// None if the file cannot be read, or is larger than 256 MiB.
std::optional<std::string> read_file(const std::string& path);

}  // namespace pkdb
