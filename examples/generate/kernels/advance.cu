// Appends the token that was drawn to the text, and moves on by one position. This happens on the GPU, so
// that one graph serves every step and the host need not wait for any.
template <class Token>
__global__ void advance(const Token* token, Token* text, int* position, int* length,
                        long long* random_state) {
  const int place = *length;
  text[place] = *token;
  *position = place;
  *length = place + 1;
  random_state[1] = place;
}
