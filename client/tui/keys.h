#pragma once

// Keys are bytes, or one of these.
namespace kheat::keys {

inline constexpr int kTab = '\t';
inline constexpr int kEnter = '\n';
inline constexpr int kRedraw = 'L' - '@';
inline constexpr int kEraseLine = 'U' - '@';
inline constexpr int kEscape = 27;
inline constexpr int kBackspace = 127;

enum : int { kUp = 256, kDown, kLeft, kRight, kPageUp, kPageDown, kHome, kEnd, kBackTab, kF1 };

}  // namespace kheat::keys
