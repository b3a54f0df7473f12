"""Steps on loops whose ranges or buffers are of a rare kind."""

import pytest

import tiler


def test_a_loop_may_have_more_iterations_than_an_index_can_count():
    s = tiler.Schedule(
        tiler.parse("""func.func @f(%X: memref<f32>, %x: f32) {
          %zero = arith.constant 0 : i64
          %one = arith.constant 1 : i64
          %most = arith.constant -1 : i64
          scf.for unsigned %i = %zero to %most step %one : i64 { memref.store %x, %X[] : memref<f32> }
          return
        }""")
    )
    assert len(s.canonicalize().match("scf.for")) == 1


def test_a_transfer_over_several_vector_elements_depends_on_them_all():
    s = tiler.Schedule(
        tiler.parse("""func.func @f(%X: memref<8x8xvector<2xf32>>, %pad: vector<2xf32>) {
          %c0 = arith.constant 0 : index
          %c1 = arith.constant 1 : index
          %c4 = arith.constant 4 : index
          scf.for %i = %c0 to %c4 step %c1 {
            scf.for %j = %c0 to %c4 step %c1 {
              %v = vector.transfer_read %X[%i, %j], %pad : memref<8x8xvector<2xf32>>, vector<2x2x2xf32>
              %w = arith.mulf %v, %v : vector<2x2x2xf32>
              vector.transfer_write %w, %X[%i, %j] : vector<2x2x2xf32>, memref<8x8xvector<2xf32>>
            }
          }
          return
        }""")
    )
    with pytest.raises(tiler.TransformError, match="reverse a dependence"):
        s.interchange(s.match("scf.for")[1], ["j", "i"])
