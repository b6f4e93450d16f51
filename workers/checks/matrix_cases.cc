// Fills, sums, products and lookups.

#include <cmath>

#include "checks/cases.h"
#include "nn/lookups.h"

namespace peertrain::trainer {
namespace {

using enum Rows;
using enum Values;

void AddFillCases(bool large, std::vector<Case>& cases) {
  struct Sizes {
    int rows, cols;
    Rows layout;
  };
  std::vector<Sizes> sizes = {{0, 5, kPacked},   {1, 1, kPacked},    {3, 301, kStrided},
                              {77, 37, kPacked}, {701, 3, kStrided}, {1283, 33, kPacked}};
  if (large) sizes.insert(sizes.end(), {{5003, 128, kPacked}, {kVeryManyRows, 10, kStrided}});
  for (const Sizes s : sizes) {
    const std::string shape = Join(s.rows, " rows of ", s.cols);
    cases.push_back({"Zero", shape, kFine, s.layout,
                     [s](Trial& t) { t.device().Zero(t.Blank("y", s.rows, s.cols)); }});
    cases.push_back({"FillRows", shape, kFine, s.layout, [s](Trial& t) {
                       const float* row = t.Floats("row", 1, s.cols).data;
                       t.device().FillRows(row, t.Blank("y", s.rows, s.cols));
                     }});
    cases.push_back({"AddColumnSums", shape, kFine, s.layout, [s](Trial& t) {
                       const Matrix x = t.Floats("x", s.rows, s.cols);
                       t.device().AddColumnSums(x, t.Floats("sums", 1, s.cols).data);
                       t.Allow("sums", t.SumError(s.rows, 1));
                     }});
  }
}

// c is [m, n], and each of its values has k terms.
struct ProductSizes {
  int m, n, k;
  Values values;
  Rows layout;
};

void RunMultiply(decltype(&Device::Multiply) multiply, ProductSizes s, Product product, Write write,
                 Trial& t) {
  const Matrix a = product == Product::kAtB ? t.Floats("a", s.k, s.m) : t.Floats("a", s.m, s.k);
  const Matrix b = product == Product::kABt ? t.Floats("b", s.n, s.k) : t.Floats("b", s.k, s.n);
  const Matrix c = write == Write::kAdd ? t.Floats("c", s.m, s.n) : t.Blank("c", s.m, s.n);
  (t.device().*multiply)(product, a, b, write, c);
  t.Allow("c", t.ProductError(s.k, 1));
}

void AddProductCases(bool large, std::vector<Case>& cases) {
  std::vector<ProductSizes> sizes = {
      {0, 3, 2, kFine, kPacked},      {3, 2, 0, kFine, kStrided},     {1, 1, 1, kFine, kPacked},
      {1, 67, 7, kFine, kStrided},    {53, 37, 21, kFine, kStrided},  {40, 16, 32, kFine, kPacked},
      {5, 3, 1283, kCoarse, kPacked}, {301, 1, 9, kCoarse, kStrided}, {1, 1, 9, kCoarse, kPacked},
      {7, 5, 1, kCoarse, kPacked},    {3, 0, 2, kFine, kPacked}};
  if (large) {
    sizes.insert(sizes.end(), {{2003, 128, 64, kFine, kPacked},
                               {96, 64, 5003, kCoarse, kPacked},
                               {kVeryManyRows, 10, 8, kFine, kPacked},
                               {8, 10, kVeryManyRows, kCoarse, kPacked}});
  }
  for (const ProductSizes s : sizes) {
    for (const Product product : {Product::kAB, Product::kABt, Product::kAtB}) {
      for (const Write write : {Write::kOverwrite, Write::kAdd}) {
        const std::string shape =
            Join(write == Write::kAdd ? "c += a" : "c = a", product == Product::kAtB ? "' b" : " b",
                 product == Product::kABt ? "'" : "", ", ", s.m, " rows of ", s.n, " with ", s.k,
                 " terms");
        cases.push_back({"Multiply", shape, s.values, s.layout,
                         [=](Trial& t) { RunMultiply(&Device::Multiply, s, product, write, t); }});
        cases.push_back({"MultiplyRounded", shape, s.values, s.layout, [=](Trial& t) {
                           RunMultiply(&Device::MultiplyRounded, s, product, write, t);
                         }});
      }
    }
  }
}

struct LookupSizes {
  int rows, cols, per_row, table_rows;
  Values values;
  Rows layout;
};

// One in eight is negative. The rest are Zipfian, so that row 0 is hot and others have one use or
// none; the table's last row is among the hot ones too.
HostLookups DrawLookups(LookupSizes s, Random random) {
  HostLookups lookups{.per_row = s.per_row};
  for (int64_t i = 0; i < int64_t{s.rows} * s.per_row; ++i) {
    const uint64_t kind = random.Fork("kind").Below(i, 8);
    const auto rank = static_cast<int32_t>(std::pow(s.table_rows, random.Uniform(i))) - 1;
    lookups.indices.push_back(kind == 0 ? -1 : kind == 1 ? s.table_rows - 1 : rank);
  }
  lookups.Sort();
  return lookups;
}

// As in the model: hash embeddings drop whole columns, and spreading words to rows drops nothing.
Dropout DropoutFor(LookupSizes s, const Trial& t) {
  if (s.per_row == 1) return {};
  return s.per_row == 4 ? t.WholeColumns() : t.EachElement();
}

void RunGather(LookupSizes s, Trial& t) {
  const Matrix table = t.Floats("table", s.table_rows, s.cols);
  const Indices indices =
      t.Put("indices", DrawLookups(s, t.random("indices")).indices, s.rows, s.per_row);
  t.device().Gather(table, indices, DropoutFor(s, t), t.Blank("y", s.rows, s.cols));
  t.Allow("y", t.SumError(s.per_row, Trial::kDropoutScale));
}

void RunGatherBackward(LookupSizes s, Trial& t) {
  const HostLookups host = DrawLookups(s, t.random("indices"));
  const Lookups lookups{t.Put("indices", host.indices, s.rows, s.per_row, kPacked),
                        t.PutList("order", host.order).data()};
  const Matrix dy = t.Floats("dy", s.rows, s.cols);
  t.device().GatherBackward(dy, lookups, DropoutFor(s, t),
                            t.Floats("d_table", s.table_rows, s.cols));

  std::vector<double> errors(s.table_rows);
  for (const int32_t index : host.indices) {
    if (index >= 0) errors[index] += t.SumError(1, Trial::kDropoutScale);
  }
  t.Allow("d_table", errors);
}

void AddLookupCases(bool large, std::vector<Case>& cases) {
  std::vector<LookupSizes> sizes = {
      {0, 5, 4, 3, kCoarse, kPacked},    {1, 1, 1, 1, kCoarse, kPacked},
      {77, 53, 4, 9, kFine, kStrided},   {9, 301, 3, 5, kFine, kPacked},
      {701, 3, 1, 400, kFine, kStrided}, {643, 33, 2, 50, kCoarse, kPacked},
      {1283, 2, 4, 2, kCoarse, kPacked}};
  if (large) {
    sizes.insert(sizes.end(), {{5003, 96, 4, 2500, kCoarse, kStrided},
                               {kVeryManyRows, 8, 1, 20000, kCoarse, kPacked}});
  }
  for (const LookupSizes s : sizes) {
    const std::string shape =
        Join(s.rows, " rows of ", s.cols, ", each from ", s.per_row, " of ", s.table_rows);
    cases.push_back({"Gather", shape, s.values, s.layout, [s](Trial& t) { RunGather(s, t); }});
    cases.push_back(
        {"GatherBackward", shape, s.values, s.layout, [s](Trial& t) { RunGatherBackward(s, t); }});
  }
}

}  // namespace

void AddMatrixCases(bool large, std::vector<Case>& cases) {
  AddFillCases(large, cases);
  AddProductCases(large, cases);
  AddLookupCases(large, cases);
}

}  // namespace peertrain::trainer
