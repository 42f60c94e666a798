// Stops a source that would exhaust the host's stack, memory or patience.
//
// Clang has no way to cancel a parse, but it shows a watcher every token. Past a limit, the watcher
// reports a fatal error and turns all further tokens into the end of the file, so the parser unwinds.

#pragma once

#include <clang/Lex/Preprocessor.h>
#include <clang/Sema/Scope.h>
#include <clang/Sema/Sema.h>

#include <ctime>

namespace cruller {

struct Limits {
  uint64_t stack_bytes;
  uint64_t tokens;
  uint64_t token_bytes;
  uint64_t expression_tokens;
  uint64_t scopes;
  uint64_t seconds;
  uint64_t log_bytes;
};

class Watch {
public:
  Watch(clang::Sema &sema, Limits limits, llvm::raw_ostream &log)
      : sema(sema), limits(limits), log(log), stack_base(stack_position()), start(thread_seconds()) {}

  void operator()(const clang::Token &token) {
    clang::DiagnosticsEngine &diagnostics = sema.getDiagnostics();
    if (!diagnostics.hasFatalErrorOccurred() && !stopped) {
      auto [what, limit] = exceeded(token);
      if (!what)
        return;
      stopped = true;
      unsigned id = diagnostics.getCustomDiagID(clang::DiagnosticsEngine::Fatal, "%0 (the limit is %1)");
      diagnostics.Report(sema.getSourceManager().getExpansionLoc(token.getLocation()), id) << what << limit;
    }
    sema.getPreprocessor().SetMacroExpansionOnlyInDirectives();
    // A directive reads on until it sees its own end.
    if (token.isNot(clang::tok::eod) && !token.isAnnotation()) {
      auto &replaced = const_cast<clang::Token &>(token);
      clang::SourceLocation location = token.getLocation();
      replaced.startToken();
      replaced.setKind(clang::tok::eof);
      replaced.setLocation(location);
    }
  }

private:
  // An open bracket. `a + b + c` is parsed in a loop, but makes a deep tree that Clang later walks by
  // recursion, where no token comes by. Its depth is at most the tokens of the expression.
  struct Bracket {
    bool is_initialiser;
    uint64_t at_open, deepest;
  };

  std::pair<const char *, uint64_t> exceeded(const clang::Token &token) {
    if (stack_base - stack_position() > limits.stack_bytes)
      return {"nesting takes too many bytes of stack", limits.stack_bytes};
    if (++tokens > limits.tokens)
      return {"the source expands to too many tokens", limits.tokens};
    if (!token.isAnnotation() && token.getLength() > limits.token_bytes)
      return {"a token has too many bytes", limits.token_bytes};
    if (tokens % 256 == 0 && thread_seconds() - start > limits.seconds)
      return {"parsing takes too many seconds", limits.seconds};
    if (log.tell() > limits.log_bytes)
      sema.getDiagnostics().setIgnoreAllWarnings(true);

    // The count moves only for tokens that reach the parser.
    unsigned count = sema.getPreprocessor().getTokenCount();
    if (std::exchange(parser_tokens, count) == count)
      return {};
    // Each name is looked up through all open scopes, so a long chain of `else if` takes quadratic time.
    if (sema.getCurScope() && sema.getCurScope()->getDepth() > limits.scopes)
      return {"too many scopes are nested", limits.scopes};
    follow_expression(token.getKind());
    if (depth > limits.expression_tokens)
      return {"an expression has too many tokens", limits.expression_tokens};
    return {};
  }

  void follow_expression(clang::tok::TokenKind kind) {
    namespace tok = clang::tok;
    Bracket &open = brackets.back();
    open.deepest = std::max(open.deepest, ++depth);
    if (kind == tok::l_paren || kind == tok::l_square || kind == tok::l_brace) {
      bool is_initialiser = kind == tok::l_brace && (previous == tok::equal || open.is_initialiser);
      brackets.push_back({is_initialiser, depth, depth});
    } else if ((kind == tok::r_paren || kind == tok::r_square || kind == tok::r_brace) && brackets.size() > 1) {
      Bracket closed = brackets.pop_back_val();
      brackets.back().deepest = std::max(brackets.back().deepest, closed.deepest);
      // A block adds to no expression, unless brackets hold it, and those will count it.
      depth = kind == tok::r_brace ? brackets.back().at_open : closed.deepest;
    } else if (kind == tok::semi || (kind == tok::comma && open.is_initialiser)) {
      depth = open.at_open;
    }
    previous = kind;
  }

  static uintptr_t stack_position() { return reinterpret_cast<uintptr_t>(__builtin_frame_address(0)); }

  // Not the wall's time, which a busy or suspended machine would run out.
  static uint64_t thread_seconds() {
    timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec;
  }

  clang::Sema &sema;
  Limits limits;
  llvm::raw_ostream &log;
  uintptr_t stack_base;
  uint64_t start;
  bool stopped = false;
  uint64_t tokens = 0, depth = 0;
  unsigned parser_tokens = 0;
  clang::tok::TokenKind previous = clang::tok::unknown;
  llvm::SmallVector<Bracket, 16> brackets{Bracket{false, 0, 0}};
};

} // namespace cruller
