//! Limits failed logins, for each address and for all together.

use std::net::IpAddr;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

const WINDOW: Duration = Duration::from_secs(60);
const MAX_FAILURES_PER_ADDRESS: usize = 5;
/// The limit for each address is not enough, because one machine can have any number of IPv6 addresses.
const MAX_TOTAL_FAILURES: usize = 50;

/// The address and time of each failed login within `WINDOW`.
#[derive(Default)]
pub(super) struct LoginThrottle(Mutex<Vec<(IpAddr, Instant)>>);

impl LoginThrottle {
    /// Gives the outcome of `check`, or `None` without running it if there have been too many failures.
    pub(super) fn check_unless_throttled(
        &self,
        from: IpAddr,
        now: Instant,
        check: impl FnOnce() -> bool,
    ) -> Option<bool> {
        let mut failures = self.0.lock();
        failures.retain(|&(_, at)| now.duration_since(at) < WINDOW);
        let address_failures = failures.iter().filter(|&&(address, _)| address == from).count();
        if address_failures >= MAX_FAILURES_PER_ADDRESS || failures.len() >= MAX_TOTAL_FAILURES {
            return None;
        }
        let is_right = check();
        if !is_right {
            failures.push((from, now));
        }
        Some(is_right)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn failures_shut_out_their_address_then_everyone_and_only_for_a_while() {
        let (login_throttle, now) = (LoginThrottle::default(), Instant::now());
        let guess = |host: u8, at, is_right| {
            login_throttle.check_unless_throttled([10, 0, 0, host].into(), at, || is_right)
        };
        (0..5).for_each(|_| assert_eq!(guess(0, now, false), Some(false)));
        assert_eq!((guess(0, now, true), guess(1, now, true)), (None, Some(true)));
        (1..46).for_each(|host| assert_eq!(guess(host, now, false), Some(false)));
        assert_eq!((guess(99, now, true), guess(0, now + WINDOW, true)), (None, Some(true)));
    }
}
