"""One small module for each piece of MLIR's syntax."""

SAMPLES = {
    "generic form and properties": """
    "func.func"() <{function_type = (f32) -> f32, sym_name = "f"}> ({
    ^entry(%x: f32):
      %y = "arith.addf"(%x, %x) <{fastmath = #arith.fastmath<nnan>}> {note = "kept"} : (f32, f32) -> f32
      %z = "arith.constant"() {value = 2.0 : f32} : () -> f32
      "func.return"(%y) : (f32) -> ()
    }) : () -> ()""",
    "aliases": """
    #swap = affine_map<(i, j) -> (j, i)>
    #trait = {maps = [#swap, #swap], level = 3 : i8}
    !element = f32
    !matrix = memref<2x3x!element, #swap>
    func.func private @f(!matrix {my.trait = #trait}) -> (tensor<?x!element> {my.unit})
    func.func private @g() attributes {my.wrapped = #my.thing<#swap, !element>}""",
    "locations": """
    #early = loc("a.py":1:2)
    module {
      func.func @f(%x: i32 loc("a.py":3:4), %y: i32 {my.flag} loc(#early)) -> i32 {
        %z = arith.addi %x, %y : i32 loc(callsite("name"(#early) at fused<"why">["b.py":1:1 to 2:5, unknown]))
        return %z : i32 loc(#late)
      } loc(unknown)
    } loc(#late)
    #late = loc("b.py":9:9)""",
    "nested modules and quoted symbols": r"""
    module @outer attributes {my.target = "cpu", my.reference = @inner::@"a b"} {
      module @inner {
        func.func @"a b"() { // 注释, комментарий, "unclosed { (
          func.call @"\C3\A9 \"q\"\n"() : () -> ()
          return
        }
        func.func private @"é \22q\22\0A"()
      }
      module { func.func nested @a$b.c() }
    }""",
    "result groups": """
    func.func @f(%0: i32, %a-b.c$: i32) -> (i32, i32, i1) {
      %r:2 = arith.mulsi_extended %0, %a-b.c$ : i32
      %first, %rest:2 = "my.three"(%r, %r#1) : (i32, i32) -> (i32, i32, i1)
      return %first, %rest#0, %rest#1 : i32, i32, i1
    }""",
    "numbers": """
    module attributes {
      my.integers = [-128 : si8, 255 : ui8, 255 : i8, 0x7F : i8, -1 : i1, 18446744073709551615 : ui64, 5 : i100, 7],
      my.floats = [0.1 : f16, 0.1 : bf16, 1.e-3 : f32, -0.0, 6.5504E+4 : f16, 1.0e39 : f32, 4.9e-324],
      my.bits = [0x7FC00001 : f32, 0xFF80 : bf16, 0x7C00 : f16, 0x3FF0000000000001 : f64, 0x00000001 : f32],
      my.arrays = [array<i32: 1, -2>, array<i1: true, false>, array<f32: 1.5, 0x7F800000>, array<i64>],
      "my.odd key" = [unit, true, "text" : i32, (i32) -> (), none, tuple<i1, complex<f32>>]
    } {}""",
    "dense constants": """
    module attributes {
      my.splat = [dense<1.5> : tensor<1000000x1000000xf32>, dense<true> : vector<3xi1>, dense<7> : tensor<index>],
      my.nested = [dense<[[1, -2], [255, 0x10]]> : tensor<2x2xi8>, dense<[0.5, 0xFF80]> : vector<2xbf16>],
      my.signs = [dense<[200, 1]> : tensor<2xui8>, dense<[-4, 3]> : tensor<2xsi3>, dense<[1, 0]> : tensor<2xi1>],
      my.hex = [dense<"0x0000803F00000040"> : tensor<2xf32>, dense<"0x003C"> : tensor<5xf16>],
      my.packed = dense<"0x0501"> : tensor<9xi1>,
      my.empty = [dense<> : tensor<0xf32>, dense<[[], []]> : tensor<2x0xi32>],
      my.sparse = sparse<[[0, 1]], [2.0]> : tensor<2x2xf32>
    } {}""",
    "resources": """
    func.func @f() -> tensor<2xf32> {
      %weights = arith.constant dense_resource<layer_1.weight> : tensor<2xf32>
      return %weights : tensor<2xf32>
    }
    {-#
      dialect_resources: { builtin: { layer_1.weight: "0x040000000000803F00000040" } }
    #-}""",
    "layouts, spaces and encodings": """
    func.func private @f(
      memref<4x?xf32, strided<[?, -1], offset: ?>>, memref<f32, strided<[], offset: 3>, 1>,
      memref<8x8xi8, affine_map<(d0, d1)[s0] -> (d0 floordiv 2, d1 mod 4 + s0, -d0 ceildiv 3 * 2)>, "far">,
      memref<2xindex, affine_map<(d0) -> (d0)>, 0>, memref<*xf16, #gpu.address_space<private>>,
      memref<0x4xvector<2x2xbf16>>, tensor<*xui16>, tensor<0x3 x f64, "tag">, vector<f32>,
      tensor<4x?xf32, #my.encoding<{order = [1, 0], map = (d0) -> (d0 : dense)}>>, tensor<2x!my.element<"<">>)""",
    "unknown ops": """
    func.func @f(%x: f32) -> f32 {
      %y:2 = "my.op"(%x) <{inherent = #my<kind fast>}> ({
      ^start(%a: !my.token):
        "my.jump"(%a)[^next] : (!my.token) -> ()
      ^next:
        "my.end"(%x) : (f32) -> ()
      }, {}) {extra = affine_set<(i)[n] : (n - i - 1 >= 0, i mod 2 == 0)>} : (f32) -> (f32, !my.token)
      return %y#0 : f32
    }""",
    "structured ops and scripts": """
    module attributes {transform.with_named_sequence} {
      func.func @f(%a: tensor<4x?xf32>, %out: tensor<4xf32>, %n: index) -> tensor<4xf32> {
        %all = scf.forall (%i) = (0) to (4) step (2) shared_outs(%shared = %out) -> (tensor<4xf32>) {
          %rows = tensor.extract_slice %a[%i, 0] [2, %n] [1, 1] : tensor<4x?xf32> to tensor<2x?xf32>
          %start = tensor.extract_slice %shared[%i] [2] [1] : tensor<4xf32> to tensor<2xf32>
          %sums = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i)>],
                                  iterator_types = ["parallel", "reduction"]}
              ins(%rows : tensor<2x?xf32>) outs(%start : tensor<2xf32>) {
          ^bb0(%x: f32, %sum: f32):
            %next = arith.addf %x, %sum : f32
            linalg.yield %next : f32
          } -> tensor<2xf32>
          scf.forall.in_parallel {
            tensor.parallel_insert_slice %sums into %shared[%i] [2] [1] : tensor<2xf32> into tensor<4xf32>
          }
        }
        return %all : tensor<4xf32>
      }
      transform.named_sequence @__transform_main(%root: !transform.any_op {transform.readonly}) {
        %op = transform.structured.match ops{["linalg.generic"]} in %root : (!transform.any_op) -> !transform.any_op
        %tiled, %loop = transform.structured.tile_using_for %op tile_sizes [0, 3]
            : (!transform.any_op) -> (!transform.any_op, !transform.any_op)
        transform.yield
      }
    }""",
}
