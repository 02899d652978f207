#pragma once

#include <future>
#include <list>

#include "tools/server/dispatcher.h"
#include "tools/server/loader.h"

namespace lacuna {

struct RegistryOptions {
  LoaderOptions loading;
  std::chrono::duration<double> keep_alive = std::chrono::minutes(5);  ///< Negative is for ever.
};

/// The models that are loaded, all on one runtime. One is loaded when it is claimed, and unloaded
/// when it has been idle for its time or its room is needed, but never while it is claimed. Claims
/// that wait are served in their order. Any thread may use it.
class Registry {
  struct Entry;

 public:
  using Clock = std::chrono::steady_clock;
  using Seconds = std::chrono::duration<double>;

  explicit Registry(RegistryOptions options);
  /// Every claim must be gone.
  ~Registry();

  struct Wishes {
    size_t context;  ///< A model that has less is loaded again, with as much as it can have.
    std::optional<Seconds> keep_alive;  ///< It holds for the model from now on.
  };

  class Claim {
   public:
    Claim(Registry& registry, Offer offer, Wishes wishes = {});
    Claim(const Claim&) = delete;
    Claim& operator=(const Claim&) = delete;
    ~Claim();

    /// Whether the model is there. Throws what its loading threw.
    bool await(std::chrono::milliseconds patience);
    [[nodiscard]] bool is_granted() const;
    [[nodiscard]] const Offer& offer() const { return *offer_; }

    // These need the model to be there.
    [[nodiscard]] const Model& model() const;
    [[nodiscard]] Dispatcher& dispatcher() const;
    /// Its files have changed, so the next claim loads them anew.
    void retire_model();

   private:
    friend Registry;

    Registry& registry_;
    std::shared_ptr<const Offer> offer_;
    std::string identity_ = offer_->identity();
    Wishes wishes_;
    Entry* entry_ = nullptr;
    std::exception_ptr failure_;
  };

  /// As soon as it is idle.
  void unload(const Offer& offer);

  struct Loaded {
    Offer offer;  ///< As it was last named.
    size_t context;
    uint64_t bytes;
    std::optional<Seconds> time_left;  ///< None is for ever.
  };
  [[nodiscard]] std::vector<Loaded> loaded() const;
  /// Of all that have been loaded, or the one that was set for them.
  [[nodiscard]] size_t longest_context() const;
  [[nodiscard]] size_t load_count() const;
  [[nodiscard]] size_t slots() const { return options_.loading.slots; }
  [[nodiscard]] lacuna_runtime_info runtime_info() const { return loader_.runtime().info(); }

 private:
  struct Entry {
    Entry(std::shared_ptr<const Offer> named, Model opened, Batcher batcher, size_t asked);

    [[nodiscard]] std::optional<Seconds> time_left() const;
    [[nodiscard]] bool is_leaving() const { return is_retired || is_outgrown || is_in_the_way; }
    [[nodiscard]] bool is_due() const;

    std::shared_ptr<const Offer> offer;
    std::string identity = offer->identity();
    Model model;
    Dispatcher dispatcher;
    size_t enough_context;  ///< To load it again for a claim of so much would gain nothing.
    size_t claims = 0;
    Seconds keep_alive{};
    Clock::time_point last_used = Clock::now();
    // For any of these reasons, it takes no more claims.
    bool is_retired = false;
    bool is_outgrown = false;    ///< A claim waits for a longer context.
    bool is_in_the_way = false;  ///< Another model waits for its room.
  };

  /// It runs on a thread of its own, so that a long conversion holds up no other model.
  struct Preparation {
    Loader::Files files;
    std::exception_ptr failure;
    bool is_done = false;
    std::future<void> thread;  ///< Last, since its destruction waits.
  };

  enum class Outcome { settled, lacks_room };
  using Lock = std::unique_lock<std::mutex>;

  void run();
  /// One step of the work that is due. False if there is none.
  bool tend(Lock& lock);
  void grant_claims();
  [[nodiscard]] bool is_absent(const Claim& claim) const;
  void update_preparations();
  Outcome load(const Claim& claim, Lock& lock);
  void open_into(std::list<Entry>& made, const std::shared_ptr<const Offer>& offer,
                 const Loader::Files& files, size_t context);
  void refuse_claims(const std::string& identity, const std::exception_ptr& failure);
  bool make_room();
  void wake();

  RegistryOptions options_;
  Loader loader_;
  /// By identity, the least room with which to try a model. Only the registry's thread uses this.
  std::map<std::string, uint64_t> needed_bytes_;

  mutable std::mutex mutex_;
  std::condition_variable has_work_;
  std::condition_variable has_answers_;
  std::list<Entry> entries_;  ///< In the order of their loading.
  std::list<Claim*> waiting_;
  bool has_news_ = false;
  size_t longest_context_ = static_cast<size_t>(options_.loading.session.context);
  size_t load_count_ = 0;
  bool is_stopping_ = false;
  std::map<std::string, Preparation> preparations_;  ///< After all that their threads use.
  std::thread thread_;
};

}  // namespace lacuna
